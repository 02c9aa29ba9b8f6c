"""Figures and quotations are held against the passages."""

import random
import re

import pytest

from troupeflow.state.sources import Source
from troupeflow.tools.citations import cite
from troupeflow.tools.citations.checking import check
from troupeflow.tools.citations.markdown import as_markdown
from troupeflow.tools.documents.passages import passages
from troupeflow.tools.documents.prose import quotable
from troupeflow.tools.documents.readers import read_blocks
from troupeflow.tools.escaping import escaped

ACME = Source(
    location="acme.md",
    title="Acme › Plans",
    text="A seat costs $19 a month, or 1,200 dollars a year for ten. The trial lasts 14 days. Uptime is 99.9%. "
    "2018 saw version 2.4.1, with AES-256. Setup takes four months. We never sell your data to anyone.",
)
BOLT = Source(location="bolt.md", title="Bolt", text="Hosting costs $11 per agent.\nPrice (USD): 35; Seats: 5")
CHINESE = Source(
    location="青账.md",
    text="每年 8.6 万元，入门版一百二十元。识别率百分之九十六，回放保留 180 天。"
    "数据存放在杭州的机房，由第三方管理，连接 37 家银行。",
)
SOURCES = [ACME, BOLT, CHINESE]


def checked(text, **options):
    return check(text.format(a=f"[{ACME.id}]", b=f"[{BOLT.id}]", c=f"[{CHINESE.id}]"), SOURCES, **options)


def marks(text, **options):
    return [(mark.kind, mark.about) for claim in checked(text, **options).claims for mark in claim.marks]


@pytest.mark.parametrize(
    "text",
    [
        "It is **$19.00**/month {a}, or USD 1200 for 10 {a}.",
        "It is $19. {a} Bolt is $11. {b}",
        "A 14-day trial, 99.9 percent uptime and 4 months of setup {a}.",
        "It costs $35 for five seats {b}.",
        "Since v2.4 it has AES-256, unlike S3 or B2 {a}.",
        "It costs $19,\nor $1.2k a year {a}.",
        "它在 2018 年上线{a}。",
        "Uncited but true: $11.",
        "每年 86000 元，入门版 ¥120，识别率 ９６％，回放一百八十天{c}。",
        'It says "we never sell … to anyone." {a} That is its "Gold plan".',
        "它说“数据存放在杭州”{c}。",
        "## 3. Prices\n\n7. Step 8: see Table 6 (p. 33), of the two products.\n\n**9. Last**",
        "| # | Name | Price | Source |\n|---|---|---|---|\n| 1 | Acme | $19 | {a} |\n| 2 | Bolt | $11 | {b} |",
        "Run `keep --last 77`.\n\n```sh\nsleep 300\n```",
    ],
)
def test_what_the_passages_hold_is_not_marked(text):
    assert marks(text) == []


@pytest.mark.parametrize(
    ("passage", "true", "false"),
    [
        ("地区: 华东; 收入（万元）: 1350", "收入1350万元，即表中的1350", "收入1350元"),
        ("单位：万元\n地区: 华东; 收入: 1350; 单价（元）: 8", "收入1350万元，单价8元", "单价8万元"),
        ("USD millions\nArea: East; Sales: 12", "Sales were $12 million", "Sales were $12"),
        ("预算为100-200万元。", "预算为100万元至200万元", "预算最低100元"),
        ("It lost 30 to 50 thousand.", "It lost between 30 and 50 thousand", "It lost $30"),
        ("Model: A; Price ($/million tokens): 3", "It costs $3 per million tokens", "It costs $3 million"),
        ("品名: 米; 单价（元/千克）: 12", "每千克12元", "单价12000元"),
        ("It is used in thousands of schools. Price: $8", "It costs $8", "It costs $8,000"),
        ("Annual billing (-20%)\n-30 days to return it", "It saves 20%, and gained 30 days", "It saves 25%"),
        ("月薪8000-1万元。", "月薪至少8000元", "月薪至少8000万元"),
        ("利润为-80万元。", "亏损80万元", "利润为80万元"),
        ("地区: 华东; 收入/万元: 1350", "收入1350万元", "收入1350元"),
        ("Growth was -5%.", "Sales fell by 5%", "Sales grew by 5%"),
        ("Growth: -12.5%", "Sales fell by 12.5%", "Sales grew by 12.5%"),
        ("金额为捌拾陆万元整。", "根据第7条，金额为86万元", "金额为玖拾万元"),
        ("违约金为万分之五，利率3‰。", "违约金为0.05%，利率千分之三", "利率3%"),
    ],
)
def test_a_figure_has_the_scale_and_the_sign_that_its_passage_gives_it(passage, true, false):
    source = Source(location="a.md", text=passage)
    assert [bool(check(f"{claim} [{source.id}]", [source]).marked) for claim in (true, false)] == [False, True]


@pytest.mark.parametrize(
    ("text", "kind", "about"),
    [
        ("It costs $29 {a}.", "in_no_passage", "$29"),
        ("It costs $29.", "in_no_passage", "$29"),
        ("It costs $14 {a}.", "in_no_passage", "$14"),
        ("It costs €19 {a}.", "in_no_passage", "€19"),
        ("It lasts 14 months {a}.", "in_no_passage", "14 months"),
        ("It lasts thirty days {a}.", "in_no_passage", "thirty days"),
        ("Uptime is 99.99% {a}.", "in_no_passage", "99.99%"),
        ("It has AES-128 since 2.4.7 {a}.", "in_no_passage", "128, 2.4.7"),
        ("It costs `$29` {a}.", "in_no_passage", "$29"),
        ("```\nPrice: $29\n```", "in_no_passage", "$29"),
        ("```markdown\nIt has 77 seats {a}.\n```", "in_no_passage", "77"),
        ("From ``a`` come 64 bytes of ``b``.", "in_no_passage", "64 bytes"),
        ("# Only $29", "in_no_passage", "$29"),
        ("每年 9.6 万元{c}。", "in_no_passage", "9.6 万元"),
        ("通过了等保三级。", "in_no_passage", "三级"),
        ("可以试用 37 天。", "in_no_passage", "37 天"),
        ("每年三百元。", "in_no_passage", "三百元"),
        ("It costs $11 {a}. Bolt is cheap {b}.", "not_in_cited", "$11"),
        ("It costs $11. {a} Bolt is cheap. {b}", "not_in_cited", "$11"),
        ("| Price | $11 {a} | $11 {b} |", "not_in_cited", "$11"),
        ("| Name | Price | Source |\n|-|-|-|\n| Acme | $11 | {a} |", "not_in_cited", "$11"),
        ('It says "we always sell. Your data is ours" {a}.', "in_no_passage", "“we always sell. Your data is ours”"),
        ("It says “never sell your data” {b}.", "not_in_cited", "“never sell your data”"),
        ("> We sell all your data {a}", "in_no_passage", "“We sell all your data”"),
        ("它说「数据存放在贵阳」{c}。", "in_no_passage", "“数据存放在贵阳”"),
    ],
)
def test_what_they_lack_is_marked(text, kind, about):
    assert marks(text) == [(kind, about)]


@pytest.mark.parametrize(
    ("text", "is_marked"),
    [
        ("Acme costs $11.", True),
        ("**Acme** costs $11 {b}.", True),
        ("| | Acme | Bolt |\n|-|-|-|\n| Price | $11 | $11 |", True),
        ("| Name | Price |\n|-|-|\n| Acme | $11 |\n| Bolt | $11 |", True),
        ("## Acme\n\n- Price: $11\n\n## Bolt\n\n- Price: $11", True),
        ("| | Bolt | Acme |\n|-|-|-|\n| Price | a || b | $11 |", True),
        ("Both cost $11.", True),
        ("Prices start at $11 a month for Acme and $11 for Bolt {b}.", True),
        ("For Acme, the price is $11 {b}.", True),
        ("The price of Acme is $11 {b}.", True),
        ("Bolt ($11) is no dearer than Acme ($11) {b}.", True),
        ("Acme costs $11 vs. Bolt's $11 {b}.", True),
        ("Acme has a trial {a}. It costs $11 {b}.", True),
        ("其中Acme是 $11 {b}。", True),
        ("Bolt is cheaper than Acme's $19 plan, at $11 {a}{b}.", False),
        ("Bolt 比 Acme（$19）便宜，只要 $11 {a}{b}。", False),
        ("Bolt charges $11 for Acme integration {b}.", False),
        ("Acme is dearer than the $11 charged by its rival {b}.", False),
        ("## Bolt\n\nUnlike Acme, it has no trial. It costs $11 {b}.", False),
        ("Acme is dear. Its competitor charges $11 {b}.", False),
        ("Prices are $19 and $11 for Acme and Bolt {a}{b}.", False),
        ("Bolt is cheaper than Acme ($11 vs. $19) {a}{b}.", False),
        ("Bolt has an offer: for Acme customers it costs $11 {b}.", False),
        ("Acme is dearer, so we recommend Bolt. It costs $11 {b}.", False),
        ("| | Acme | Bolt |\n|-|-|-|\n| Price | Acme costs $19 {a} | It costs $11 {b} |", False),
        ("Bolt has no trial {b}. It costs $11 {b}.", False),
        ("Bolt is $11 for Acme users {b}.", False),
        ("Bolt is half the price of Acme, at $11 {b}.", False),
        ("Bolt is $11 instead of $19 {a}{b}.", False),
        ("On price, the Acme seat is $11 {b}.", True),
        ("# Acme vs Bolt\n\nAcme costs $11 {b}.", True),
        ("## Acme\n\n### Price\n\nIt is $11 {b}.", True),
        ("**Acme**\n\n- Price: $11 {b}\n\n**Bolt**\n\n- Price: $11 {b}", True),
        ("Topic | Acme | Bolt\n--- | --- | ---\nPrice | $11 | $11", True),
        ("## Acme\n\nIt is good.\n\n## Verdict\n\nThe cheaper is $11 {b}.", False),
        ("For Bolt and Acme, it is $11 and $19 {a}{b}.", False),
        ("Acme costs $19 against $11 {a}{b}.", False),
        ("Acme is dearer than Bolt at $11 {b}.", False),
        ("It undercuts Acme at $11 {b}.", False),
        ("In Acme, a seat is $11 {b}.", True),
        ("By default Acme charges $11 {b}.", True),
        ("The price in Acme is $11 {b}.", True),
        ("A seat is $11 in Acme {b}.", True),
        ("Acme is simple. It needs $11 {b}.", True),
        ("相比之下 Acme 需要 $11 {b}。", True),
        ("使用 Acme 需要 $11 {b}。", True),
        ("Acme 更轻量。其价格为 $11 {b}。", True),
        ("Acme 很简单。2018 年以前为 $19。每个席位 $11。", True),
        ("Acme is simple. It has a trial. It costs $11.", True),
        ("Acme 很简单。\n\n每个席位 $11。", False),
        ("Acme 很简单。Bolt 更便宜。每个席位 $11。", False),
        ("Acme 很简单。每个席位最便宜的是 $11。", False),
        ("Acme 更贵。可见 $11 的方案更划算。", False),
        ("Acme is simple. It has no $11 plan {b}.", False),
        ("Both have a team plan, at $11 a seat {b}.", True),
        ("Acme charges $11 for the other seats {b}.", True),
        ("Bolt, in contrast with Acme, costs $11 {b}.", False),
        ("I found no mention of $11 in Acme {b}.", False),
        ("使用 Acme 的团队迁移后只需 $11 {b}。", False),
        ("Both have seats, though Bolt charges $11 {b}.", False),
        ("Both have seats ($19 vs. $11) {a}{b}.", False),
        ("Both plans of Bolt cost $11 {b}.", False),
        ("两者都收费，分别为 $19 和 $11 {a}{b}。", False),
    ],
)
def test_one_products_figure_is_not_anothers(text, is_marked):
    assert marks(text, compared=["Acme", "Bolt"]) == [("about_another", "$11")] * is_marked
    assert marks(text, task="What do Acme and Bolt charge?") == [("about_another", "$11")] * is_marked


@pytest.mark.parametrize(
    ("passage", "right", "wrong"),
    [
        ("最多 300 人。", "最多三百人", "最多五百人"),
        ("有 3.2 万家客户。", "有三万二千家客户，十分好用", "有五万家客户"),
        ("共一万五千名用户。", "共一万五名用户，即 15000 名", "共 10000 名用户"),
        ("可用性 99.9%。", "百分之九十九点九", "百分之九十九"),
        ("2020 年上线。", "二〇二〇年上线", "二〇一八年上线"),
        ("年付打八折，份额 30%。", "打 8 折，份额三成", "打七折"),
        ("每人每月 45 元。", "45 元/人/月", "每人每年 45 元"),
        ("每月 45 元，20 人以下免费。", "20 人以下免费", "45 人以下免费"),
        ("已通过 ISO 27001。", "通过 ISO27001", "通过 ISO27701"),
        ("数据存放在杭州。", "它说『数据存放在杭州』", "它说『数据永远不会丢失』"),
        ("It has 205,000 users.", "It has two hundred and five thousand users", "It has two million users"),
        ("It is $8 per user a month.", "It is $8/user/mo, billed annually", "It is $8 per user per year"),
        ("It allows 600 requests a minute.", "It allows 600 requests/min", "It allows 600 requests a second"),
        ("每分钟最多调用 1000 次。", "限 1000 次/分钟", "每秒可调用 1000 次"),
        ("有 3000 家客户。", "有三千多家客户", "有五千多家客户"),
        ("It keeps 90 days for 10 people.", "It takes 10 users", "It takes 90 users"),
        ("It raised $3 million, and costs $8.", "It raised $3M", "It raised $8M"),
        ("It is $8 or $15, for 90 days.", "It is $8-15", "It is $8-90"),
        ("It is 3 times faster, for 4 hours.", "It is 3x faster", "It is 4x faster"),
        ("It came on March 14, 2023.", "It came on 2023-03-14, in Mar 2023", "It came on 14 June 2023"),
        ("It came on 14/03/2023.", "2023年3月14日发布", "2023年3月3日发布"),
        ("We don't sell data.", "Its users' page says 'we don't sell data'", "It says ‘we do sell data’"),
    ],
)
def test_a_figure_is_read_in_any_form(passage, right, wrong):
    source = Source(location="a.md", text=passage)
    assert not check(f"{right} [{source.id}].", [source]).marked
    assert check(f"{wrong} [{source.id}].", [source]).marked


@pytest.mark.parametrize(
    ("passage", "right", "wrong"),
    [
        ("需要 JDK 17。", "需要较新的环境（JDK 17）", "需要较新的环境（JDK 21）"),
        ("He died at 54.", "He died young (age 54)", "He died young (age 45)"),
        ("He died at 54.", "Smith (54) died", "Smith (45) died"),
        ("占 58%，共 40 篇。", "见表 7，这代表 58%", "见表 7，这代表 85%"),
        ("占 58%，共 40 篇。", "如图 7，发表 40 篇", "如图 7，发表 41 篇"),
        ("每月 199 元。", "方案 2 是企业方案 199 元", "方案 2 是企业方案 299 元"),
        ("It was on February 27, 1967.", "It was on Feb. 27, 1967", "It was on Feb. 27, 1976"),
        ("It was on 3 March 2023.", "It was on March 3rd, 2023", "It was on March 2nd, 2023"),
        ("It was on 10 July 1856.", "生于1856年7月10日，即 July 10", "It was on 10 June 1856"),
        ("It was on February 7.", "在2月7日，即 7 Feb", "It was on March 7"),
        ("于2月7日举行。", "It was on Feb. 7", "于7月2日举行"),
        ("In 1521 he came. He spoke on 17–18 April.", "He spoke on April 17, 1521", "He spoke on April 19, 1521"),
        ("The plague of 1576-77 was bad.", "1576–1577年有瘟疫", "1576–1578年有瘟疫"),
        ("It ran from 1999 to 2000.", "It ran in 1999–00", "It ran in 1999–01"),
        ("It has 5.5 million users.", "It has 5.5M users", "It has 5.5B users"),
        ("It has 390 billion trees.", "It has 390B trees", "It has 390M trees"),
        ("It needs 512 MB, for 30 minutes.", "It needs 512M for 30m", "It needs 30M"),
        ("The default is 30.", "The default is `30`, as in `keep 77`", "The default is `60`"),
        ("Since 2.4.1.", "Since `v2.4.1`", "Since `v2.4.7`"),
        ("需要 JDK 17。", "需要JDK17，可用S3和log4j", "需要JDK21"),
        ("需要 MySQL 8.0。", "需要MySQL8.0+", "需要MySQL5.7+"),
        ("It covers 5,500,000 km².", "It covers 5.5M square kilometres", "It covers 5.5 million square miles"),
        ("It covers 7,000,000 square kilometres.", "面积七百万平方公里", "面积八百万平方公里"),
        ("It covers 70 sq km.", "It covers 70 km<sup>2</sup>", "It is 70 km long"),
        ("It has 7 million trees.", "有七百万棵树", "有八百万棵树"),
        ("It is 5 km long, and 300 m high.", "长5千米，即5公里，高 300m", "It is 300 feet high"),
        ("Size: 146.7 x 71.5 x 7.8 mm", "It is 146.7 mm long", "It is 7.8 cm thick"),
        ("It holds 120 cubic metres.", "It holds 120 m³", "It covers 120 m²"),
        ("屏幕14寸，面积120平，重2公斤。", "14 英寸，120 平方米", "重 2 吨"),
        ("It costs 5 pounds, and weighs 8 lb.", "It is £5, and 8 pounds", "It is £8"),
        ("带宽为 100Mbps。", "带宽为 100M", "It has 100M users"),
        ("The cable is 5m long, for 2m users.", "It is 5 metres, for 2 million", "It has 5 million users"),
        ("It needs Python 3.9.", "It needs Python3, sqlite3 and Auth0", "It needs Python2"),
        ("Python 2.7 and 3.6, Java 1.8, in base 10.", "Python3, Java8 and base64", "Java11"),
        ("It is 20 megabytes.", "It is 20M", "It is 30M"),
        ("From July 19 to Saturday the 20th.", "It ended on July 20", "It ended on July 21"),
        ("The year ended December\n31, 2023", "It ended on December 31", "It ended on October 31"),
        ("In 2023 March 14, 2022 was recalled.", "On March 14, 2022", "On March 14, 2023"),
        ("2022年3月14日签约，16日付款，2023年投产。", "2022年3月16日付款", "2023年3月16日付款"),
        ("On June 7, 10 people met for May 2, 9 and 16.", "On May 9", "On June 10"),
        ("方案很多。", "方案3年费更高，方案1人力投入少，对比表3", "企业方案 9 元"),
        ("Smith rents.", "I recommend (2)，推荐（3）", "Smith (45) rents"),
        ("3月14日，事件发生。16日，公司回应。4月2日结案。", "3月16日回应", "4月16日回应"),
        ("考试于6月7日、8日举行，共9科。", "第二场在6月8日", "第二场在6月9日"),
        ("会议于三月十四日召开。", "3月14日召开", "4月14日召开"),
        ("发布时间 03-14 10:00", "发布于3月14日", "发布于3月10日"),
        ("It runs June 7 to 9, 2024.", "It ends on June 9, 2024", "It ends on July 9"),
        ("Exams are on June 7 and 8, in 9 rooms.", "One is on June 8", "One is on June 9"),
        ("DEADLINE: MARCH 16", "It is due on March 16", "It is due on May 16"),
        ("Deadline: 16-Mar-2024", "It is due on March 16", "It is due on March 16, 2023"),
        ("It began on May 3, and ended on the 9th.", "It ended on May 9", "It ended on June 9"),
        ("15 people joined in March.", "In March 15 people joined", "They joined on March 15"),
        ("Founded in 2021. It signed on March 14 last year, in 2023.", "On March 14, 2023", "On March 14, 2021"),
        ("Founded in 2021, it signed on March 14 last year.", "On March 14", "On March 14, 2021"),
        ("Founded in 2021. It signed on March 14.", "On March 14", "On March 14, 2021"),
        ("It weighs 40 kg.", "重40公斤", "It weighs 40 tonnes"),
        ("- 4、保留30天；\n- 5、新增报表；", "保留 30 天，见第 4 项", "保留 5 天"),
        ("1. Get it.\n2. Open it.\n3. Run it.", "It takes 3 steps, and item 2 opens it", "It makes 2 retries"),
        ("[2019-04-20] 超过10次", "4 月发布，20 日上线", "超过 20 次"),
        ("失效时间为三倍Beat", "三倍心跳", "五倍心跳"),
        ("ChaCha20 packs are 20-40MB.", "They are at least 20 MB", "They are at least 20 GB"),
        ("# 单位秒；默认3s\ntimeout=3", "默认 3 秒", "默认 3 分钟"),
        ("属性名: timeoutMilliseconds; 缺省值: 60000", "60000 毫秒，即 60 秒", "60000 秒"),
        ("Keep: 30. It checks every few minutes.", "It keeps 30 days", "It keeps 30 days for 5 minutes"),
        ("s2-parallel-4 reaches 4 GiB/s.", "It reaches 4 GiB per second", "It reaches 4 GiB/min"),
        ("It is 1 hour.", "It is one hour, but one day it may change", "It is one day"),
        ("It runs daily, and ttl=3600.", "The gap is one day, 有效期为一小时", "默认为一周"),
        ("It costs $96 a year, and the trial is 30 days.", "The trial is one month", "The trial is one year"),
        ("It is $8 a month or $96 a year. Try it 14 days.", "It is $96 for one year", "The trial is one month"),
        ("每年 498 元，每月 45 元。日志按月清理。", "价格为一年 498 元，日志保留一个月", "质保期为一年"),
        ("Logs are kept for 2 years, from 2020年.", "They are kept for 24 months", "They are kept for 2 months"),
        ("The $99 licence includes a year of updates.", "Updates are free for one year", "The trial is one month"),
        ("The trial lasts 21 days.", "It has 21 trial days, or 21 when seats are new", "It has 21 agent seats"),
        ("It costs $8, for 21 seats.", "It is 8 whole dollars, for 21 agent seats", "It has 8 paid plans"),
        ("Updates are free for a year.", "They are free for 12 months", "They are free for 6 months"),
        (
            "It keeps a week of logs, and syncs every hour.",
            "It keeps 7 days, and syncs in 60 minutes",
            "It keeps 24 hours",
        ),
        ("It is $96 a year, with a month's notice.", "The notice is one month", "The notice is 12 months"),
        ("Support lasts a year and a half.", "It lasts for 18 months", "It lasts for one year"),
        ("Setup takes 150 minutes.", "It takes two and a half hours", "It takes half an hour"),
        ("It syncs every half hour.", "It syncs every half an hour, or 30 minutes", "It syncs every 20 minutes"),
        ("Releases come twice a year.", "One comes every six months, or half a year", "One comes every 3 months"),
        ("每年发布两次，试用期 45 天。", "每半年发布一次，试用期为一个半月", "试用期为两个半月"),
        ("质保期为一年半。", "质保期为 18 个月", "质保期为一年"),
        ("日志保留 6 个月，30 分钟内答复。", "从上半年起日志保留半年，半小时内答复", "日志保留两个半月"),
        ("他有十年半导体经验，合同为期 180 天。", "他有 10 年经验，合同为期半年", "合同为期 3 个月"),
        ("请使用 Maven 3.5.0。", "需要 Maven 3 以上", "需要 Maven 4 以上"),
    ],
)
def test_a_figure_is_told_from_what_looks_like_it(passage, right, wrong):
    source = Source(location="a.md", text=passage)
    assert [len(check(f"{claim} [{source.id}].", [source]).marked) for claim in (right, wrong)] == [0, 1]


@pytest.mark.parametrize(
    ("passage", "heading", "right", "wrong"),
    [
        ("收入1350万元，利润8亿元。", "收入（万元）", "1350", "8"),
        ("收入（万元）: 约1350; 利润（亿元）: 8", "收入（万元）", "约1350", "8"),
        ("收入1.2亿元，2023年。", "收入（万元）", "12,000（2023）", "1.2"),
        ("Sales were $12 million, and costs $3 billion.", "Sales (USD millions)", "12", "3"),
        ("Sales were $12 million, of 8B in all.", "Sales ($M)", "$12", "8"),
        ("每百万 token 8 元，共 3 百万。", "价格（每百万 token）", "8", "3"),
        ("万科 4657\n千元: 3", "营收（亿元）", "4657", "3"),
        ("收入1350万元，单价8元。", "收入（万元）", "1350", "8"),
        ("输入价格为8元/百万tokens。", "输入价格（百万tokens）", "8元", "9元"),
        ("营收_万元: 120; 利润_亿元: 3", "金额（万元）", "120", "3"),
        ("revenue_usd_m: 120; assets_usd_bn: 3", "Sum (USD million)", "120", "3"),
        ("单位：万元\n营业收入 3,285.5", "金额（万元）", "3,285.5", "328.55"),
    ],
)
@pytest.mark.parametrize("table", ["| Name | {} |\n|-|-|\n| East | {} |", "| Name | East |\n|-|-|\n| {} | {} |"])
def test_a_cell_has_the_scale_of_its_heading(table, passage, heading, right, wrong):
    source = Source(location="a.md", text=passage)
    assert [len(check(table.format(heading, cell), [source]).marked) for cell in (right, wrong)] == [0, 1]


@pytest.mark.parametrize(
    ("passage", "rows", "about"),
    [
        ("Sales were $120 million, EPS was $6.13, with 1,610 staff.", "EPS ($) | 6.13\nStaff | 1,610\nSales | 120", []),
        ("(In thousands)\nSales 120,000\nEPS 6.13", "Sales | 120,000\nEPS ($) | 6.13", ["120,000"]),
    ],
)
def test_a_columns_scale_is_not_that_of_every_row(passage, rows, about):
    report = check(f"Item | Sum ($ million)\n-|-\n{rows}", [Source(location="a.md", text=passage)])
    assert [mark.about for claim in report.claims for mark in claim.marks] == about


@pytest.mark.parametrize(
    "text",
    [
        "| Plan | 1. Cheap<br>2. Safe<br>3. It has 77 seats |",
        "| Plan | 1. Cheap. 2. Safe. 3. It has 77 seats. |",
        "优点：1. 便宜；2. 安全；3. 有 77 个席位。",
        "①便宜 ②安全 ③77 个席位",
        "It is (1) cheap, (2) safe and (3) has 77 seats.",
        "It is 1) cheap 2) safe 3) has 77 seats.",
        "**2.1 分布**\n\n**2.2 Seats**\n\n有 77 个席位。",
        "**Finding 1:** Cheap.\n\n**Finding 2:** Safe.\n\n**Apollo 77:** Flown.",
        "**发现 1**：便宜。\n\n**发现 2**：有 77 个席位。",
    ],
)
def test_numbering_is_no_figure(text):
    report = check(text, [Source(location="a.md", text="Nothing.")])
    assert [mark.about for claim in report.claims for mark in claim.marks] == ["77"]


@pytest.mark.parametrize(
    "text",
    [
        "**2.1 million users**",
        "**2.1 万用户**",
        "**4.7 Stars**",
        "Seats: 1.",
        "| Seats | 12. More are extra |",
        "## 30 days free",
        "## 2.5 million users",
        "## 4.5% cheaper",
    ],
)
def test_a_figure_where_numbering_could_stand_is_checked(text):
    assert check(text, [Source(location="a.md", text="Nothing.")]).marked


@pytest.mark.parametrize(
    ("claim", "is_marked"), [("MySQL 5.7", True), ("保留 5 天", True), ("见 5.7 节，自 2.1 起", False)]
)
def test_a_sections_number_is_no_figure_but_a_version_in_a_heading_is(claim, is_marked):
    source = Source(location="a.md", title="五、设计 › 5.7 注册 › 2.1 新特性", text="自动注册。")
    assert bool(check(f"{claim} [{source.id}]", [source]).marked) == is_marked


def test_a_block_quotation_is_held_against_the_passage_that_leads_to_it():
    assert marks("The terms say {a}:\n\n> We never sell your data to anyone.\n> — Acme's own terms") == []
    assert marks("In short {a}:\n\n> It suits small teams.") == []
    assert marks("The terms say {a}:\n\n> We keep it safe.") == [("in_no_passage", "“We keep it safe.”")]


@pytest.mark.parametrize("credit", ["\n> — Acme's terms {a}", "\n\n— Acme {a}", "\n>\n> -- {a}"])
def test_a_block_quotation_is_held_against_the_passage_that_is_credited_after_it(credit):
    assert marks("> We never sell your data to anyone." + credit) == []
    assert marks("> We keep it safe." + credit) == [("in_no_passage", "“We keep it safe.”")]


@pytest.mark.parametrize("stop", [". ", "。"])
@pytest.mark.parametrize(
    "credit",
    [
        *("（来源：{a}）", "(Source: {a})", "**{a}**", "{c}, {a}", "({a})", "<sup>{a}</sup>", "Sources: {c} and {a}."),
        *("*(Source: the plans, {a})*", "[Source: {a}, p. 3]", "**Source:** {a}", "(see {a})"),
    ],
)
def test_a_citation_after_the_full_stop_belongs_to_the_sentence_before(stop, credit):
    report = checked(f"It is $11{stop}{credit} Bolt is $19{stop}{{b}}")
    assert [[(mark.kind, mark.about) for mark in claim.marks] for claim in report.claims] == [
        [("not_in_cited", "$11")],
        [("not_in_cited", "$19")],
    ]


@pytest.mark.parametrize(
    "layout",
    [
        "It has plans {a}:\n\n- Basic\n  - A seat: PRICE\n\nBolt is $11.\n\n- Hosting: $11",
        "套餐如下：{a}\n1. 每席 PRICE\n2. 托管 $11。很便宜{b}。",
        "- **Acme** {a}\n  - PRICE\n- **Bolt**\n  - $11",
        "| | Acme {a} | Bolt {b} |\n|-|-|-|\n| Price | PRICE | $11 |",
        "| Name | Price |\n|-|-|\n| Acme {a} | PRICE |\n| Bolt | $11 |",
        "| Name | Price |\n|-|-|\n| Acme | PRICE |\n| Bolt | $11 {b} |\n\n*Source: {a}*",
        "| Name | Price |\n|-|-|\n| Acme | PRICE |\n数据来源：{a}\n\n| Bolt | $11 |",
        "The prices {a}:\n\n| Name | Price |\n|-|-|\n| Acme | PRICE |\n\n- Bolt: $11",
    ],
)
def test_the_citation_of_a_list_or_a_table_does_not_bind_its_items(layout):
    assert marks(layout.replace("PRICE", "$35")) == []
    assert marks(layout.replace("PRICE", "$500"), task="We have $500.") == []
    assert marks(layout.replace("PRICE", "$77")) == [("in_no_passage", "$77")]


def test_the_citation_of_a_list_hides_no_mix_up():
    plans, bolt = Source(location="a.md", text="One costs $9."), Source(location="b.md", text="Bolt costs $12.")
    report = check(f"Plans [{plans.id}]:\n- Bolt costs $9", [plans, bolt], compared=["Acme", "Bolt"])
    assert [mark.kind for claim in report.claims for mark in claim.marks] == ["about_another"]


@pytest.mark.parametrize(
    ("text", "about"),
    [
        ("> We keep it safe. We never sell your data. {a}", ["“We keep it safe.”"]),
        ("> We keep it safe.\n>\n> We never sell your data. (Source: {a})", ["“We keep it safe.”"]),
        ('> We sell the "Gold" plan. {a}', ['“We sell the "Gold" plan.”']),
        ('> "We never sell your data." That is a firm promise {a}.', []),
        ("> 注：以上价格可能随时变动。请以官方网站为准{c}。", []),
        ("> **Note:** It is dear. A seat costs $19, not $29 {a}.", ["$29"]),
        ("> [!TIP]\n> Ask for a trial {a}.\n\n> We keep it safe. {a}", ["“We keep it safe.”"]),
        ('> We keep it safe.\n> — "We never sell" {a}', ["“We keep it safe.”"]),
        ("> We never sell your data. {a}\n> （我们绝不出售您的数据。）", []),
        ("> We never sell your data. {a} That is a firm promise.\n>\n> So it is safe to use.", []),
        ("> We never sell your data. {a}\n> 我们绝不出售您的数据。\n>\n> Setup takes four months. {a}", []),
        ("> The terms of Acme:\n> We never sell your data. {a}", []),
        ("> We never sell your data.\n> Source: the terms of Acme {a}", []),
    ],
)
def test_a_block_quotation_is_a_quotation_or_a_callout_as_a_whole(text, about):
    assert [each for _, each in marks(text)] == about


@pytest.mark.parametrize(
    ("text", "is_marked"),
    [
        ('A search for "single sign on 2025" found nothing.', False),
        ('Not found: "single sign on".', False),
        ('Not searched for "single sign on".', False),
        ("未搜索“单点登录支持情况”。", False),
        ('The terms do not mention "single sign on" {a}.', False),
        ("未找到关于“单点登录支持情况”的资料。", False),
        ("未找到 Acme 关于“单点登录支持情况”的说明。", False),
        ("文档未明确说明“单点登录支持情况”。", False),
        ("Acme 的“单点登录支持情况”在检索结果中未找到。", False),
        ('I searched for "single sign on" and "audit log export", but found nothing.', False),
        ('No results for "single sign on", "audit log export" or "the admin role".', False),
        ('The phrase "single sign on" was not found.', False),
        ("搜索“单点登录支持情况”、“审计日志导出”，均未找到结果。", False),
        ('No defects were found, and the auditor called it "the safest system ever built" {a}.', True),
        ('It found no information leak and concluded "the system is safe" {a}.', True),
        ('It does not mention "single sign on", and promises "total safety for all" {a}.', True),
        ('If the key is not found, it raises "Invalid key for this account" {a}.', True),
        ("如果找不到文件，会提示“文件已被永久删除”{a}。", True),
        ("审计未提及风险，并认为“该系统绝对安全可靠”{a}。", True),
        ('No price was found, but it says "single sign on".', True),
        ('It was not found to be "safe for all".', True),
        ('It logs "no results were found" {a}.', True),
    ],
)
def test_what_was_looked_for_is_no_quotation(text, is_marked):
    assert bool(marks(text)) == is_marked


def test_a_cited_sentence_after_a_block_is_not_its_credit():
    assert marks("> It suits small teams.\n\nThe trial lasts 14 days {a}.") == []
    assert marks("> It suits small teams.\n\nSources: {a}") == []


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("It has a trial[1]. It has seats[2][3].", ["1", "2", "3"]),
        ("It leads [Source: market-report.pdf, p. 4].", ["Source: market-report.pdf, p. 4"]),
        ("It has a trial [Source: `ACME.md`][来源：《Acme》].", []),
    ],
)
def test_a_models_own_number_or_file_does_not_pass_for_a_source(text, unknown):
    parts = [part for claim in checked(text).claims for part in claim.parts]
    assert [part.about for part in parts if getattr(part, "kind", "") == "unknown_source"] == unknown


def test_each_clause_is_held_against_its_own_subject():
    swapped = "Acme costs $11, while Bolt costs $19 {a}{b}."
    assert marks(swapped, compared=["Acme", "Bolt"]) == [("about_another", "$11, $19")]


def test_the_task_bears_out_only_what_cites_nothing():
    task = "We have $50. Does Acme cost $29?"
    assert marks("You have $50. Acme costs $29 {a}.", task=task) == [("in_no_passage", "$29")]


def test_a_mark_follows_its_claim_and_names_the_figure():
    assert as_markdown(checked("It is $29 {a}. Or $11 {a}.\n\n| $7 | $19 |")).splitlines()[:3] == [
        "It is $29 [1]. [⚠ in no passage: $29] Or $11 [1]. [⚠ not in the cited passage: $11]",
        "",
        "| $7 [⚠ in no passage: $7] | $19 |",
    ]


def test_a_page_cited_by_its_address_counts_whole():
    page = [Source(location="https://a.test/p", text=text) for text in ("Hello.", "It is $8.")]
    assert cite("It is $8 [1](https://a.test/p).", page).startswith("It is $8 [1].\n")


def test_an_invented_figure_is_marked_in_any_layout_and_no_text_is_lost():
    chance = random.Random(0)
    pieces = [*'|*_"“”。.>#-()\n\n ', "\n\n", "\n| ", "\n- ", " word ", "词", "{a}", "{b}", " e.g. ", "`", "\n```\n"]
    for _ in range(400):
        before, after = ("".join(chance.choices(pieces, k=6)) for _ in range(2))
        text = f"{before} costs $4711 {after}"
        assert any("$4711" in about for _, about in marks(text)), text
        bare = re.sub("{[ab]}", "", text)
        kept = "".join(part for part in checked(bare).parts() if isinstance(part, str))
        assert "".join(kept.split()).startswith("".join(bare.split())), text


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", ['"', "“", "1", "1,", "一", "> ", "[", "|", " ", "a[1]", "`", "$1. ", "⸢"])
@pytest.mark.sampled
def test_a_reply_that_repeats_itself_is_checked_quickly(piece):
    assert checked(piece * 5000 + " $29 {a}").marked


PAGES = [Source(location=f"https://{name}.test/", text=f"It is ${price}.") for name, price in (("a", 8), ("b", 5))]


def on_pages(text):
    return check(re.sub(r"@([ab])", r"https://\1.test/", text), PAGES)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Acme is $8. [Acme](@a) Bolt is $5. [Bolt](@b)", [[1], [2]]),
        ("Acme is $8. [Acme pricing](@a) Bolt is $5.", [[1], []]),
        ("Acme is $8. [Acme](@a) It is good.", [[1], []]),
        ("Acme is $8. Source: [Acme](@a). Bolt is $5. @b", [[1], [2]]),
        (f"Acme is $8. [Acme](@a). [{PAGES[0].id}] Bolt is $5.", [[1], []]),
        ("Both are cheap. *[Which? Acme](@a), <@b>*", [[1, 2]]),
        ("甲是 $8。[定价](@a)乙是 $5。[定价](@b)", [[1], [2]]),
        ("Acme is $8. [Bolt](@b) is $5. [Bolt](@b)", [[], [1]]),
        ("Acme is $8. [Bolt](@b) Pro is $5.", [[], [1]]),
        ("Acme is $8. [Bolt](@b)'s is $5.", [[], [1]]),
        ("Acme is $8. [Bolt is $5](@b).", [[], [1]]),
        ("Acme is $8. [Bolt is $5](@b)", [[], [1]]),
        ("Acme is $8. [Bolt](@b) Pro is $5. [Bolt](@b)", [[], [1]]),
        ("甲是 $8。[乙](@b)只要 $5。", [[], [1]]),
        ("甲是 $8。[乙](@b)的价格是 $5。[定价](@b)", [[], [1]]),
        ("> It is $8. [The page of prices](@a)", [[1]]),
    ],
)
def test_a_link_after_the_full_stop_is_a_credit_unless_it_is_a_subject(text, numbers):
    report = on_pages(text)
    assert ([claim.numbers for claim in report.claims], report.marked) == (numbers, [])


@pytest.mark.parametrize("cell", ["[Acme](@a)", f"Acme pricing [{PAGES[0].id}]", "@a"])
@pytest.mark.parametrize(
    ("column", "binds"),
    [("**Source**", True), ("来源", True), ("出处", True), ("Notes", True), ("说明", True), ("Trial", False)],
)
def test_a_column_of_sources_counts_for_its_row(cell, column, binds):
    assert bool(on_pages(f"| Plan | Price | {column} |\n|-|-|-|\n| Team | $5 | {cell} |").marked) == binds


@pytest.mark.parametrize("path", ["item/云雀/4567123", "云雀2024", "s?q=云雀&id=4567"])
@pytest.mark.parametrize("form", ["每月 {}（[百科]({})）。", "每月 {}，见 <{}>。", "每月 {}，见{}。"])
def test_digits_in_a_url_are_no_figure(path, form):
    page = Source(location=f"https://a.test/{path}", text="每月 8 元。")
    for price, about in (("8 元", []), ("9 元", ["9 元"])):
        assert [mark.about for mark in check(form.format(price, page.location), [page]).claims[0].marks] == about


def test_a_figure_right_after_a_url_is_checked():
    page = Source(location="https://a.test/云雀/45", text="每月 8 元。")
    assert [mark.about for mark in check(f"{page.location}说是9元/月。", [page]).claims[0].marks] == ["9元"]


@pytest.mark.parametrize(
    ("passage", "right", "wrong"),
    [
        ("Closed on December 24 and 25.", "It is closed on December 24 and 25", "It is closed on December 24 and 26"),
        ("Closed December 24 and December 25.", "Closed on Dec 24 or 25 each year", "On December 25, 25 people came"),
        ("Closed 24, 25 and 26 December.", "Closed December 24, 25, and 26", "It was December 24 and 25% off"),
        ("Closed May 24-25, 2024.", "Closed from May 24 to 25, 2024", "Closed May 24 and 25, 2023"),
        ("Closed December 24 and December 25.", "12月24日和25日休息", "12月24日和26日休息"),
    ],
)
def test_each_day_of_a_list_is_in_its_month(passage, right, wrong):
    source = Source(location="a.md", text=passage)
    assert [bool(check(f"{claim} [{source.id}].", [source]).marked) for claim in (right, wrong)] == [False, True]


@pytest.mark.parametrize(
    ("passage", "right", "wrong"),
    [
        ("Pool(size=10, retries=0)", "It has `size=10`", "It has `size=50`"),
        ("Pool(size=10, retries=0)", "It is `Pool(size=10, retries=0)`", "It is `Pool(size=10, retries=5)`"),
        ("It uses urllib3 and S3, with retries=0.", "It makes 0 retries on S3", "It makes 3 retries"),
        ("It needs python3 and urllib3.", "It needs python3, with urllib3", "It needs python2"),
        ("The snapshot is 40dc1520.", "Its id is 40dc1520", "Its id is 41dc1533"),
        ("需要 Java8。", "需要 Java 8", "重试 8 次"),
        ("At 20:03:25 it wrote 9f30ab12cd.", "It wrote at 20:03:25", "It keeps 25 files"),
        ("At 20:03:25 it wrote 9f30ab12cd.", "It wrote `9f30ab12cd`", "It keeps 30 files"),
        ("--interval SECONDS (Default: 1800)", "It is `--interval 1800`", "It is `--interval 3600`"),
        ("The buffer is 64k.", "The buffer is 64 KB", "The buffer is 64 MB"),
        ("It has a 256-bit key.", "密钥为 256 位", "密钥为 256 字节"),
        ("It has a 16-byte key.", "The key has 16 bytes, or 128 bits", "It has a 16-bit key"),
        ("It has a 16-byte key, for AES-256.", "It has 256-bit AES", "The key has 16 MiB"),
        ("An entry is ~40B.", "An entry is 40 bytes, or 40 B", "An entry is 40 KB"),
        ("BUFFER = 102400", "The buffer is 100 KiB", "The buffer is 100 MiB"),
        ("It takes 2048 megabytes.", "It takes 2 GB, or 2048 MB", "It takes 2048 GB"),
        ("It opens 5 connections.", "Both of the two open at most five", "It opens at most eight connections"),
        ("maxRetries: 3", "最多三次", "最多五次"),
        ("The gap is 1 day.", "It is at least one day", "It is at least one week"),
    ],
)
def test_a_manuals_settings_and_sizes_are_checked(passage, right, wrong):
    source = Source(location="a.md", text=passage)
    assert [len(check(f"{claim} [{source.id}].", [source]).marked) for claim in (right, wrong)] == [0, 1]


def test_a_number_with_no_unit_bears_out_no_uncited_measure():
    source = Source(location="a.md", text="Size in MB: 16\nMonthly snapshots: 24")
    claims = ["It is 16 MB.", "保留 24 个月度快照。", f"It is 24 GB [{source.id}].", "It is 24 GB."]
    assert [bool(check(claim, [source]).marked) for claim in claims] == [False, False, False, True]
    assert not check(f"In short, 24 GB.\n\nIt is 24 GB [{source.id}].", [source]).marked


def test_a_cited_claim_may_repeat_the_readers_own_figure():
    task = "We have 5 TB and $50. What does Acme cost?"
    assert marks("For your 5 TB, a seat is $19 {a}.", task=task) == []
    assert marks("For your 7 TB of old data, a seat is $50 {a}.", task=task) == [("in_no_passage", "7 TB, $50")]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["manuals/backup", "manuals/schedulers", "xquad/en", "xquad/zh"])
def test_a_passages_own_sentence_is_never_marked(shared_data, folder):
    root = shared_data / folder
    files = [path for path in sorted(root.rglob("*")) if path.suffix in (".md", ".rst", ".txt")]
    sources = [source for path in files for source in passages(path.name, read_blocks(path))]
    said = [(text, source) for source in sources for text, _ in quotable(source.text) if re.search(r"\d", text)]
    assert len(said) > 100
    assert not [text for text, source in said if check(f"{escaped(text)} [{source.id}]", [source]).marked]
