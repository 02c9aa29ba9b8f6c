"""What a passage's headings and path say about the part of a manual that it is in."""

import re
from functools import lru_cache

from troupeflow.state.sources import Source
from troupeflow.tools.documents.passages import HEADING_SEPARATOR

_NUMBERING = re.compile(
    r"^\W+|^(?:(?:步骤|第)?[\d.一二三四五六七八九十]+[ 、.：章]|[a-z]、)\s*|\s*[(（].*|[^\w.?？+#]+$"
)
_HOME_PAGE = re.compile(r"(?i)^(?:[^/]*/)?(?:docs?/(?:src/)?)?(?:source/|content/)?(?:readme|_?index)(?![a-z])[^/]*$")
_FEATURES = re.compile(
    r"(?i)(?:[\w-]+ )?(?:features|highlights|\w{0,4}(?:特[性点色]|亮点)|(?:主要|核心|产品)?功能(?:列表|介绍)?)"
)
_LIST_OF_FEATURES = re.compile(
    r"(?i)(?:features(?: include| are)?|(?:功能|特性|特点)(?:包括|如下|有)?)[:：](?:\n *- .*)+"
)
_INTRODUCTION = re.compile(
    r"(?i)(?:\w+ |产品|项目|公司|工具|框架|软件|平台)?(?:overview|introduction|about|简介|介绍|概[述览况])|what is .*"
)
_A_CHANGE_LOG = re.compile(
    r"(?i)(?<!ex)change ?(?:log(?!g|in| level)|s\.)|\bhistory[./]|what.?s.?new|release.?notes"
    r"|(?:version|release).?history|更新日志|更新记录"
)
_ON_THE_PROJECT = re.compile(
    rf"{_A_CHANGE_LOG.pattern}|release.?process|contribut|conduct|road ?map"
    r"|(?:creat|mak|cutt?)(?:e|ing)? a (?:new )?release\b|release checklist"
    r"|(?:migrat|upgrad)\w*[ _-](?:to|from)[ _-](?:v|[a-z]{3,})?\d"
    r"|\b\d+ (?:migration|upgrade) guide"
    r"|\btodo\b|\bblog(?! [a-z])|sponsor|privacy.policy|terms.of|disclaimer"
    r"|版本.*\d\.\d|线路规划|路线图|工作计划|贡献|捐赠|免责声明"
    r"|\becosystem|third.party|\bmotivation|生态|第三方(?:插件|库)|背景$"
    r"|\balternatives\b|\b(?:related|similar|other) (?:projects|tools|software)|acknowledg|\bcredits\b|\bthanks\b"
    r"|\b(?:planned|upcoming|future|proposed|requested|deprecated|removed|dropped|missing|unsupported)[ -]features"
    r"|› \W*声明$|› \[?v\d+\.\d+\.\d|\(\d{4}-\d\d-\d\d\)"
    r"|(?:[计规]划|未来|待开发|待实现|废弃|弃用|不支持)中?的?(?:特性|功能)"
    r"|(?:^|/)search\.html Search$"
    r"|\bnews\b|[a-z] v?\d+\.\d+\.\d|[致鸣]谢|相关项目|友情链接|赞助|打赏|交流|联系"
)
_IN_A_CHAPTER = re.compile(r"(?!1\.)\w+\.\d")  # "7.1. Introduction" is that of a part.
# In a file that a person wrote, a heading in lower case may be any section's.
_AN_OPTION = re.compile(r"› (?:--?\w|[a-z][a-z\d]*_\w+(?: ›|$))|\.html? .*› [a-z][a-z\d]*(?: ›|$)")
_FOR_REFERENCE = re.compile(r"(?i)api\b|reference|internal|setting|config|dev|glossary|配置")
_FURNITURE = re.compile(
    r"""(?ix)\b(?:overview|intro\w*|about|summary|examples?|usage|notes?|faqs?|see|more|others?|general|basics?|advanced
    |steps?|start\w*|quick\w*|tutorial|guides?|reference|docs?|documentation|contents|index|options?|parameters?|tips?
    |warning|important|details?|background|terminology|next|how|what|why|using|your?|the|a|to|is|in|with|for|answers?
    |questions?|links?|contact|credits|authors?|returns?|methods?|types?|default|description|results?|problem|solution
    |new|make|misc\w*|utilit\w+|core|objects?|class\w*|functions?|api|of|support|features?|data|develop\w*|settings)\b|[.?？_<'’:]
    |概[述况览念]|[简介][介绍]|示例|演示|说明|步骤|注意|入门|快速|手册|指南|文档|其[他它]|使用|问题|参数|属性|下载|特[性点]|[的如]
    |^(?:handling|operations?|tools?|arguments?|running|simple|auto|continue|supported|internals|creat(?:e|ing)
    |source\ code|数据|开发|设计|操作|配置|用户|功能|系统|支持|作为|提供|可以|基于|通过|实现|直接)$"""
)


@lru_cache(maxsize=10_000)
def headings(title: str) -> tuple[str, ...]:
    """The headings in a passage's title, without their numbers and remarks."""
    return tuple(_NUMBERING.sub("", heading) for heading in title.split(HEADING_SEPARATOR))


def is_home_page(source: Source) -> bool:
    return bool(_HOME_PAGE.match(source.location))


def is_introduction(heading: str) -> bool:
    return bool(_INTRODUCTION.fullmatch(heading))


def is_in_front(source: Source) -> bool:
    """Whether it is where a product or a part of it is presented, as under "Introduction"."""
    return is_home_page(source) or any(map(_presents, headings(source.title)[:2]))


def presents_the_product(source: Source) -> bool:
    """Whether it is in a README, a home page, or a page such as "Features"."""
    title = headings(source.title)[0]
    return is_home_page(source) or (_presents(title) and " " not in title and not _IN_A_CHAPTER.match(source.title))


def _presents(heading: str) -> bool:
    return is_introduction(heading) or bool(_FEATURES.fullmatch(heading))


def is_a_feature(item: str, source: Source) -> bool:
    """Whether it stands under a heading such as "Features", or in the list that such a line leads to."""
    is_headed = any(map(_FEATURES.fullmatch, headings(source.title)[-2:]))
    return is_headed or any(item in items for items in _LIST_OF_FEATURES.findall(source.text))


def is_on_the_project(source: Source) -> bool:
    """Whether it tells of a product's past, plans, makers or neighbours, and not of the product as it is."""
    return bool(_ON_THE_PROJECT.search(f"{source.location.partition('/')[2]} {source.title}"))


def is_a_change_log(location: str, title: str) -> bool:
    return bool(_A_CHANGE_LOG.search(f"{location} {title}"))


def is_for_reference(source: Source) -> bool:
    return bool(_FOR_REFERENCE.search(f"{source.location} {source.title}"))


def is_on_an_option(source: Source) -> bool:
    """Or on one function or command, such as "del_cookie"."""
    return bool(_AN_OPTION.search(f"{source.location} {source.title}"))


def is_furniture(heading: str) -> bool:
    """Whether any manual might have this heading, whatever it is about."""
    return bool(_FURNITURE.search(heading))
