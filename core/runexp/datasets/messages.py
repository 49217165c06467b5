"""`sample-messages`: synthetic Chinese messages to a courier, each of one of four classes."""

from runexp.datasets import addresses as sample
from runexp.records import Example, Span

# A message is one of its class's openings and one of its endings. Some serve two classes.
PHRASES = {
    "redirect": (
        ("我搬家了", "地址写错了", "今天不在家", "收件人换了地方", "包裹还在路上"),
        ("请改送到新地址", "麻烦转寄过来", "能换个地方送吗", "帮我改一下地址"),
    ),
    "track": (
        ("三天没有更新了", "还没收到", "包裹还在路上", "显示已经发货", "等了很久"),
        ("现在到哪里了", "什么时候能到", "请查一下物流", "今天能送到吗"),
    ),
    "complain": (
        ("箱子破了", "东西少了一件", "等了很久", "没打电话就放门口", "还没收到"),
        ("我要投诉", "请给个说法", "太让人失望了", "要求赔偿"),
    ),
    "cancel": (
        ("买重复了", "不想要了", "地址写错了", "今天不在家", "尺寸选错了"),
        ("请取消订单", "直接退回去吧", "不用再送了", "帮我办退货"),
    ),
}
# The share of messages that have no ending, and so may be ambiguous.
TERSE_SHARE = 0.15


def generate(size: int = 1000) -> dict[str, list[Example]]:
    """Splits of the sizes that `sample-addresses` has. Each message names one of its addresses."""
    dice = sample.Dice(sample.SEED)

    def message(address: Example) -> Example:
        label = dice.pick(list(PHRASES))
        parts = list(map(dice.pick, PHRASES[label]))[: 1 if dice.chance(TERSE_SHARE) else 2]
        parts.insert(dice.below(len(parts) + 1), address.text)
        text = "，".join(parts)
        classes = None if address.spans is None else (Span(0, len(text), label),)
        return Example(address.id, text, classes)

    return {
        split: list(map(message, examples)) for split, examples in sample.generate(size).items()
    }
