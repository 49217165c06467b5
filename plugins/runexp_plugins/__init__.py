"""The built-in plugins. Each subpackage is an entry point, like any third party's."""
