"""Splits a goal, in English or Chinese, into its questions and the things that it compares."""

import re
from functools import partial

from pydantic import BaseModel

from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import keywords


class Part(BaseModel, frozen=True):
    """A question or a topic; or, if `compared`, a thing to describe, with the `aspects` that were asked for."""

    text: str
    compared: bool = False
    aspects: list[str] = []
    unknown: list[str] = []
    """A question's words that no document has, if its passages were found without them."""


_pattern = partial(re.compile, flags=re.IGNORECASE)
_BETWEEN_QUESTIONS = _pattern(r"""(?<=[?？])(?![?？!！"'”’)）])|[;；]|(?<=\.) (?=Focus|Cover)""")
_BETWEEN_CLAUSES = _pattern(r",? and (?=(?:what|how|who|when|where|why|which)\b)|，(?:以及|还有|另外|并且)?，?")
_ASKS = _pattern(
    r"^(?:what|how|who|when|where|why|which|is|are|does|do|can)\b|什么|多少|多久|哪|谁|怎|如何|是否|何时|吗"
)
_LIST_MARK = _pattern(r"^(?:[-*•]\s+|[(（]?\d{1,2}[.)）、](?!\d)\s*)")
_POLITENESS = _pattern(
    r"^(?:(?:please|also|and|then|(?:can|could) you|help me)\b,? *|请(?![问假求])你?|麻烦你?|帮我|帮忙|给我)+"
    r"|^(?:(?:I|we)(?: want| need| would like|['’]d like) to |(?:make|create) a table )"
    r"(?=compar\w+ (?-i:[A-Z]))|^我们?[想要](?=对比|比较(?:一?下| ?[a-z]))"
)
_REPORT = r"(?:write|generate|produce|create|make|give|prepare|draft) (?:\w+ ){0,4}(?:report|summary)"
_ASKS_FOR_A_REPORT = _pattern(
    rf"(?:^|,? (?:and|then|and then) |, ){_REPORT}$|^{_REPORT} (?:on|about|of|(?=comparing)) ?"
    r"|(?:^|[，,]|并且?|然后|最后)+(?:生成|写|撰写|输出|给出|形成|整理成?|出).{0,8}(?:报告|总结|简报)$"
    r"|^(?:生成|写|撰写|输出|做)一?[份个篇](?:关于)?"
)
_AFTERWORD = _pattern(
    r"(?:(?:^|[，,] ?)(?:thanks|thank you|please|(?:in|as) a table|[多谢]谢[你您]?"
    r"|请?[用以]?(?:表格|中文)(?:的?[形方]式)?(?:回答|输出|呈现|展示|列出)|请?用(?:表格|中文)))+$"
)
_A_CLAUSE = _pattern(
    r"[，,] ?((?:(?:and )?then|give|tell|pick|recommend|suggest|list|show|say|wh\w+|how|is|should|I|we) .+"
    r"|(?:给|并|然后|再|请|说|告诉|推荐|列出|写|做个|帮我|看看|分析|总结|提出|我们?[该应想要]|哪|谁).+)"
)
_ORDER = _pattern(
    r"^(?:(?:research|analy[sz]e|summari[sz]e|explain|describe|tell me about|find out about|look into|evaluate) "
    r"|(?:分析|调研|研究|介绍|总结|了解|评估)一?下?"
    r"|(?:briefly|quickly|(?:based on|using|from) the (?:doc|manual)\w*,) (?=compare )"
    r"|(?:根据\w{0,4}(?:文档|资料|手册)，?请?)?(?:详细|简要|简单)?(?<=.)(?=对比|比较))"
)
_CHINESE_FOCUS = "重点(?:关注|看|是|比较|对比)?|主要(?:看|关注)|关注|包括|维度：|从(?=[^，]+方面$)"
_FOCUS = _pattern(rf"^(?:focus(?:ing)? on |cover(?:ing)? |topics: |{_CHINESE_FOCUS})(?P<aspects>.+)")
_ENGLISH_ASPECTS = (
    r"(?:(?:,? (?:(?:based |focusing |with a focus )?on|in terms of|for|by|regarding|across|in|especially"
    r"|including|with (?:respect|regard) to|when it comes to) |: |： ?)(?P<aspects>.+))?"
)
_COMPARES = "(?:竞品|产品|横向)?(?:对比|比较|分析|调研|区别|差异|异同|不同)+(?:报告)?"
_THINGS_IN = "(?P<things>.+?)(?<![存现])在(?!线)"
_COMPARISONS = [
    _pattern(text)
    for text in (
        # Which is cheaper, A or B?
        r"which (?:one )?(?:is|has|costs) (?P<aspects>.+?)[,:] (?P<things>.+ or .+)",
        # Should we buy A or B? 该选A还是B
        r"(?:.*, )?should (?:we|I) (?:buy|choose|pick) (?P<things>.+ or .+?)(?P<aspects>)",
        r"(?:.*，)?(?:我们?)?应?该?(?:选择?|买)(?P<things>[^，]+还是[^，]+?)好?(?P<aspects>)",
        # How does A compare to B on price?
        rf"how (?:do|does) (?P<things>.+?) (?:compare|differ)(?P<other> (?:to|with|from) .+?)?{_ENGLISH_ASPECTS}",
        # Compare how A and B handle retries; compare retries in A and B
        r"compare how (?P<things>.+ and .+?) (?:handle|support|implement|do|deal with) (?P<aspects>.+)",
        r"compare (?-i:(?P<aspects>(?:(?! and )[a-z ])+) in (?P<things>[A-Z]\S*(?:, \S+)* and [A-Z]\S*))",
        # Compare the price of A and B
        r"(?:compar(?:e|ing)|contrast) (?!.+ and (?-i:[A-Z])\S* on .+ of )(?P<aspects>.+?) (?:of|between) "
        r"(?P<things>(?:(?! and ).)+ and (?:(?! of ).)+)",
        # Compare A and B on price; the differences between A and B
        r"(?:compar(?:e|ing)(?: and contrast)?|contrast"
        r"|(?:(?:do|write) )?(?:an? )?(?:comparison|compet\w+ analysis)(?: of| between|:)"
        rf"|(?:what(?: is|'s| are) )?(?:the )?(?:\w+ )?differences? between) (?P<things>.+?){_ENGLISH_ASPECTS}",
        # What are the weaknesses of A and B?
        r"what(?: is|'s| are) the (?P<aspects>pric\w+|costs?|features|strengths|weaknesses|drawbacks|pros and cons) of "
        r"(?P<things>.+ and .+)",
        # A vs B: price
        r"(?!.* and (?:cons|weaknesses) of )"
        rf"(?P<things>.+?(?<![a-z])(?:vs|versus)(?![a-z]).+?)(?: comparison|的?{_COMPARES})?{_ENGLISH_ASPECTS}",
        # 从价格方面比较A和B
        rf"从(?P<aspects>.+?)(?:[两三四几]个?)?(?:方面|角度|维度)，?来?{_COMPARES}(?:一下)?(?P<things>.+)",
        rf"从(?P<aspects>.+?)(?:[两三四几]个?)?(?:方面|角度|维度)，?对(?P<things>.+?)(?:进行|做个?){_COMPARES}",
        # 对比A和B是否支持分片
        r"(?:对比|比较)(?:一下)?(?P<things>(?:(?!各自|分别)[^的：:，在])+?)(?:是否支持|如何实现|对(?=.+的支持$))"
        r"(?P<aspects>.+?)(?:的支持)?",
        # A和B在价格上的差异
        rf"(?:(?:对比|比较)(?:分析)?(?:一下)?)?{_THINGS_IN}(?P<aspects>.+?)(?:方面|上)的?(?:有什么|有何|有哪些)?"
        rf"(?:{_COMPARES}|表现|优劣)",
        # 比较A和B在价格方面的做法
        rf"(?:对比|比较)(?:分析)?(?:一下)?{_THINGS_IN}(?P<aspects>.+?)(?:方面|[上中](?=的|$))"
        r"(?:的(?:机制|表现|做法|情况|差别|能力|特点|(?P<more>\w{1,6})))?",
        # A和B各有什么缺点; A和B的数据分别存放在哪里
        r"(?P<things>[^的，]+?)(?:的(?P<subject>.+?))?(?:各自|分别|各(?=有|是))的?(?:有|是)?(?:什么|哪些|多少)?"
        r"(?P<aspects>.*?)(?:在?哪里|是什么|是多少|什么)?",
        # A和B哪个更便宜
        r"(?P<things>.+?)(?:相比|比)?，?(?:哪一?[个家款]|谁)的?(?P<aspects>.*更.+)",
        # A和B的竞品对比; 对A和B进行比较; A和B有什么区别
        rf"(?:对(?!比)|(?:对比|比较)(?:分析)?(?:一下)?)??(?P<things>(?!对|比较).+?)(?:之间)?(?:的(?P<aspects>.+?)??)?"
        rf"(?:有什么|有何|有哪些|进行|做个?)?{_COMPARES}(?:是什么|在哪里?)?(?:[：:](?P<more>.+))?",
        # 对比A和B的价格
        rf"{_COMPARES}(?:一下|[：:])?(?P<things>.+?)(?:[的：:](?P<aspects>.+))?",
    )
]
AND = _pattern(r",? (?:and|or) |[,，、]|以及|还是|(?<![共饱])和|(?<!参)与|跟(?!踪)|(?<![涉普])及")
_BETWEEN_THINGS = _pattern(rf"{AND.pattern}| (?:with|to|from|against|versus) |(?<![a-z])vs(?![a-z])\.?")
# Chinese may leave out 的, and only a known word then shows where the last name ends.
_A_TOPIC = (
    "性能|价格|成本|费用|功能|特性|架构|安全性?|(?:稳定|可靠|易用|兼容|可?扩展)性|高可用性?|吞吐量|优缺点|优劣势?"
)
_AFTER_A_NAME = _pattern(
    r"(?:(?<=[!-~])|(?<![、和与及跟 ])(?= ?(?:性能|功能|价格|优[缺劣]|详细|全面|主要)))"  # Not as in 营业成本.
    rf" ?((?:(?:{_A_TOPIC})[、和与及]?)*)(?:详细|全面|主要)?({_COMPARES})?$"
)
_OWNED = _pattern(r"(?P<thing>.+?)['’]s(?: (?P<aspect>.+))?")
_TRAILING_FOCUS = _pattern(rf"[，,](?={_CHINESE_FOCUS})")
_NO_ASPECT = _pattern(r"(?:is )?(?:better|best)|more|me|us|etc|更好用?|竞品|产品|(?:技术)?选型")
_PRONOUN = re.compile(r"\b(?:it|its|they|them|he|she|those|that)\b|[它他她]")
_NAME = re.compile(r"[A-Z][\w.+-]*(?: [A-Z\d][\w.+-]*){0,2}|[\u4e00-\u9fff]{2,5}")
_KIND = _pattern(
    r"(?: (?:app|chat|software|platform|product|service|company|inc|ltd|corp)\b\.?"
    r"|(?:这?[两三几][款个家])?(?:公司|集团|软件|平台|产品|系统|应用|工具)|(?<![a-z])app)+$"
)
_LONGEST_NAME = 40
_LONGEST_COMPARISON = 300


def goal_parts(goal: str) -> list[Part]:
    parts: list[Part] = []
    for request in _requests(goal):
        bare = _AFTERWORD.sub("", _POLITENESS.sub("", request).rstrip(" .!?。！？"))
        bare = _ASKS_FOR_A_REPORT.sub("", bare).strip()
        if (focus := _FOCUS.match(bare)) and parts and parts[-1].compared:
            more = _aspects(focus["aspects"])
            parts = [
                part.model_copy(update={"aspects": part.aspects + more}) if part.compared else part for part in parts
            ]
        elif compared := _comparison(_ORDER.sub("", bare)) or _profiles(bare):
            parts += compared
        elif re.search(r"\w", bare):
            parts.append(Part(text=bare + request[-1] if request[-1] in "?？" else _ORDER.sub("", bare) or bare))
    return list({part.text: part for part in parts}.values()) or [Part(text=" ".join(goal.split()))]


def _requests(goal: str) -> list[str]:
    pieces = (piece for sentence in sentences(goal) for piece in _BETWEEN_QUESTIONS.split(sentence))
    requests = (_LIST_MARK.sub("", " ".join(piece.split())) for piece in pieces)
    return [
        each for request in requests for half in _TRAILING_FOCUS.split(request) for each in _questions(half) if each
    ]


def _questions(sentence: str) -> list[str]:
    clauses = _BETWEEN_CLAUSES.split(sentence)
    # "When and where" is one question, and "who built it" cannot be searched for alone.
    stand_alone = all(_ASKS.search(each) and len(keywords(each)) > 1 and not _PRONOUN.search(each) for each in clauses)
    return clauses if stand_alone else [sentence]


def _profiles(request: str) -> list[Part]:
    """In "Analyse A and B" or "介绍一下A", the names alone ask for all that is usually compared."""
    if not (order := _ORDER.match(request)):
        return []
    names, _, aspects = request[order.end() :].partition("的")
    things = _items(names)
    is_narrower = re.search("关系|影响", aspects) or re.search("在.+[面上中]$", names) or _ASKS.search(names + aspects)
    if is_narrower or not all(map(_NAME.fullmatch, things)):
        return []
    return [Part(text=thing, compared=True, aspects=_aspects(aspects)) for thing in things]


def plain_name(thing: str) -> str:
    """`thing` without the words for its kind, which documents often leave out."""
    return _KIND.sub("", thing).strip(" ,.") or thing


def _comparison(request: str) -> list[Part]:
    if len(request) > _LONGEST_COMPARISON:
        return []
    request = _in_plain_form(request)
    for pattern in _COMPARISONS:
        if not (found := pattern.fullmatch(request)):
            continue
        said = {name: text or "" for name, text in found.groupdict().items()}
        named = re.sub(
            r"^(?:对比|比较)(?:一下)?|这[两三几][款个家]\w{1,4}$|[两二三]者$",
            "",
            said["things"] + said.get("other", ""),
        )
        named, *clauses = _A_CLAUSE.split(named)[:2]
        things = _items(named)
        aspects = _aspects(f"{said.get('subject', '')}{said['aspects']}, {said.get('more', '')}")
        # In "Bank of China and Citi", what stands before "of" is part of a name.
        if said["aspects"][:1].isupper() and found.start("aspects") < found.start("things") and " of " in request:
            continue
        for at, thing in enumerate(things):
            if owned := _OWNED.fullmatch(thing):
                things[at:], aspects = _with_owned(things[at:], owned, aspects)
        if len(things) > 1 and all(len(thing) <= _LONGEST_NAME and not _PRONOUN.match(thing) for thing in things):
            compared = [Part(text=thing, compared=True, aspects=aspects) for thing in things]
            return [*compared, *(Part(text=each) for each in clauses)]
    return []


def _in_plain_form(request: str) -> str:
    """Topics may follow a dash or stand in brackets, where the patterns look for a colon."""
    request = re.sub("(?<=对比|比较)下(?![载厨单游沉拉一行划午水线发])", "一下", request)
    if re.search(r" o[nf] |[的在更:：]|\d,\d|^(?:[Ww]hich|[Ss]hould)", request):
        return request
    if (tail := _AFTER_A_NAME.search(request)) and tail[0] and len(_items(names := request[: tail.start()])) > 1:
        topics, verb = tail.groups("")
        if not topics or topics[0] not in names:  # In 出厂价和零售价格, the word is part of each name.
            request = names + verb + (topics and "：" + topics)
    colon = ": " if request.isascii() else "："
    request = re.sub(r"^([^()（）]+?) ?[(（]([^()（）]*[,，、][^()（）]*)[)）]$", rf"\1{colon}\2", request)
    return re.sub(r"^(.+? (?:and|vs\.?) \S+) (?:[-–—]|about) (?!which)", r"\1: ", request)


def _with_owned(things: list[str], owned: re.Match[str], aspects: list[str]) -> tuple[list[str], list[str]]:
    """Reads "A's and B's pricing and security"."""
    owners = [thing for thing in things[1:] if _OWNED.fullmatch(thing)]
    if not owned["aspect"]:
        return [owned["thing"], *things[1:]], aspects
    more = [owned["aspect"], *(thing for thing in things[1:] if thing not in owners and thing.islower())]
    return [owned["thing"], *(thing for thing in things[1:] if thing not in more)], list(dict.fromkeys(aspects + more))


def _items(text: str, between: re.Pattern[str] = _BETWEEN_THINGS) -> list[str]:
    items = (re.sub(r"(?i)^(?:the|their|its) ", "", item.strip(" \"'“”「」《》")) for item in between.split(text))
    return [item for item in items if re.search(r"\w", item)]


def _aspects(text: str) -> list[str]:
    text = re.sub("优缺点|优劣势?", "优势、不足", text)
    named = (
        re.sub(r"^(?:better|more|following:) |等?(?:[两三四几]个?方面|方面)?$|^更(?!新)|更[好强高低多少]$", "", item)
        for item in _items(text, AND)
        if not _NO_ASPECT.fullmatch(item)
    )
    return [aspect for aspect in named if aspect]
