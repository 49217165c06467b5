import pytest

import runexp

PLACES = """id,name,label,parent
11,北京市,prov,
22,吉林省,prov,
32,江苏省,prov,
33,浙江省,prov,
36,江西省,prov,
1101,市辖区,city,11
2201,长春市,city,22
3205,苏州市,city,32
3301,杭州市,city,33
3601,南昌市,city,36
110105,朝阳区,district,1101
220104,朝阳区,district,2201
320508,姑苏区,district,3205
330106,西湖区,district,3301
330109,萧山区,district,3301
360103,西湖区,district,3601
330106109,三墩镇,town,330106
330109001,城厢街道,town,330109
"""


@pytest.fixture(scope="session")
def places_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("places") / "places.csv"
    path.write_text(PLACES, "utf-8")
    return path


@pytest.fixture(scope="session")
def places(places_file):
    return runexp.Linker(places_file)


@pytest.fixture(scope="session")
def record():
    def make(*parts, **fields):
        """A part is plain text, or a mention with its label and perhaps its link."""
        text, spans = "", []
        for part in parts:
            mention, *rest = [part] if isinstance(part, str) else part
            if rest:
                link = rest[1] if rest[1:] else None
                spans.append(runexp.Span(len(text), len(text + mention), rest[0], link=link))
            text += mention
        return runexp.Example(fields.pop("id", "0"), text, tuple(spans), **fields)

    return make
