import pytest

from runexp.io.tokens import Spacing

CHINESE = [list("我们明天去青川市看一看")] * 3
ENGLISH = [["It", "is", "very", "wet", "in", "Elmford"]] * 3


@pytest.mark.parametrize(
    ("others", "tokens", "text"),
    [
        (CHINESE, "Go|to|Port|Elm", "Go to Port Elm"),
        (CHINESE, "我|在|学|deep|learning|呢", "我在学deep learning呢"),
        (CHINESE, "我|用|iPhone|15|Pro|拍|照", "我用iPhone 15 Pro拍照"),
        (CHINESE, "柳|岸|路|DA|12|号|B|座", "柳岸路DA12号B座"),
        (CHINESE, "A|-|12", "A-12"),
        (CHINESE, "i|P|a|d", "iPad"),
        (ENGLISH, "I|love|青|川|now", "I love 青川 now"),
        (ENGLISH, "我|去|青|川", "我去青川"),
        (ENGLISH, "Go| |to|Port|Elm", "Go   to Port Elm"),
        ([], "나는|부산에|간다", "나는 부산에 간다"),
        ([], "나|는| |부산|에| |간다", "나는 부산에 간다"),
        ([], "나|는|부|산|에", "나는부산에"),
        ([], "ฉัน|ไป|ลำปาง| |พรุ่งนี้", "ฉันไปลำปาง พรุ่งนี้"),
        ([], "G|o| |t|o", "Go to"),
        ([], "मैं|दिल्ली|गया", "मैं दिल्ली गया"),
    ],
)
def test_a_text_is_rebuilt_as_people_write_it(others, tokens, text):
    tokens = tokens.split("|")
    found, offsets = Spacing([*others, tokens]).join(tokens)
    assert found == text
    assert [found[start:end] for start, end in offsets] == tokens
