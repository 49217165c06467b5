"""Running a job in other processes: starting it, stopping it, and reporting its failure."""
