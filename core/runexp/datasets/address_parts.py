"""The parts that synthetic addresses are made of. Names are random pairs of these characters."""

NAME_CHARACTERS = (
    "青白金银碧翠丹紫苍玉柳松柏桐枫梅兰竹荷桂杏桃梧榆槐云岚霞星月晨曦春秋霜雪"
    "川溪泉湖湾岭峰谷岩沙浦洲滨泽源潭渡桥亭台安宁和平康泰永长兴盛隆昌福瑞祥嘉"
    "文德仁信明光华锦秀清静远望临新古双龙凤鹤鹿燕鸿麟石田林山江河海东西南北中"
)

# For each label that is a name and a suffix: how many names a split knows, the chance that the
# suffix is dropped, and the suffixes. Some suffixes serve several labels, as they do in life.
NAMED = {
    "prov": (12, 0.25, ("省",)),
    "city": (40, 0.25, ("市",)),
    "district": (90, 0.15, ("区", "区", "县", "市", "新区")),
    "devzone": (60, 0.0, ("工业区", "工业园", "开发区", "经济开发区", "科技园", "产业园区")),
    "town": (160, 0.12, ("镇", "镇", "街道", "街道", "乡")),
    "community": (160, 0.1, ("村", "村", "社区", "新村")),
    "road": (300, 0.03, ("路", "路", "路", "街", "大道", "巷", "东路", "西路", "南街", "北路")),
    "poi": (
        400,
        0.08,
        (
            *("小区", "花园", "大厦", "广场", "公寓", "家园", "苑", "新村", "中学", "医院"),
            *("商贸城", "市场", "酒店", "科技园", "有限公司", "服饰有限公司", "机械厂"),
        ),
    ),
    "subpoi": (80, 0.0, ("苑", "园", "阁", "超市", "药房", "便利店")),
}

NUMERALS = "一二三四五六七八九十"
LETTERS = "ABCDEF"
SUBPOIS = ("一期", "二期", "三期", "东区", "西区", "南区", "北区", "北门", "门卫室", "菜鸟驿站")
ASSISTS = ("对面", "旁", "旁边", "附近", "内", "东侧", "西侧", "后面", "隔壁", "门口")
DIRECTIONS = ("往东", "往西", "向南", "向北", "东", "北")
INTERSECTIONS = ("交叉口", "交汇处", "路口", "口")
REMARKS = ("电联", "请放前台", "周末不收", "到了打电话", "(工作日)", "谢谢", "王先生收")
SEPARATORS = ("-", ",", "，", "、", "/")
