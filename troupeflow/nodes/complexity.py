"""How much work a task is, from 0 to 1, by its wording in English or Chinese. It costs no tokens."""

import re
import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    score: float
    reason: str
    sure: bool = True
    self_contained: bool = False
    """Nothing that a tool could find bears on it."""


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    # ASCII word boundaries, so that an English word is found between Chinese ones too.
    return re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII)


_SMALL_TALK = _any_of(
    r"hi|hello|hey|there|thanks?(?: you)?|a lot|so much|good (?:morning|afternoon|evening|night)|(?:good)?bye|ok(?:ay)?"
    r"|how are you(?: today)?|who are you",
    "[你您]好[吗呀啊]?|嗨|哈喽|早上好|[下中]午好|晚上好|晚安|早安|谢谢[你您]?|多谢|再见|好的|在吗|你是谁",
)
_ASSENT = _any_of("ok(?:ay)?", "好的")
_SUM = re.compile(r"\d ?(?:[-+*/×÷^x加减乘除]|plus|minus|times|divided by|乘以|除以) ?\(?\d")
_AROUND_A_SUM = _any_of(
    r"what(?:'s| is)|how much is|calculate|compute|please|plus|minus|times|divided by",
    r"请|计算|等于|是?多少|几|[加减乘除]以?|[\dx]",
)
_REWORDING = _any_of(
    r"translate|rewrite|rephrase|paraphrase|proofread|polish|(?:fix|correct) the (?:grammar|spelling)",
    "翻译|译成|改写|润色|校对|纠正",
)
_QUOTED = re.compile(
    r"""["“「『](.{2,}?)["”」』]|(?<![a-z])['‘](.{2,}?)['’](?![a-z])|[:\n](?!//)\s*(\S.*)""", re.DOTALL
)
_LIGHT_WRITING = _any_of(
    r"(?:write|tell|give)(?: me)? an? (?:\w+ )?(?:haiku|poem|joke|limerick|riddle)",
    "[写讲作来说].{0,12}(?:首.{0,10}诗|笑话|绝句|谜语|对联)",
)
_MORE_THAN_WRITING = _any_of(
    r"files?|documents?|(?:and|then) (?:\w+ (?:it|them|that|this)|send|e?mail|save|post|publish)",
    "文件|文档|并|然后|保存|存到|发[送给到布]",
)
_NAMES_A_DOCUMENT = re.compile(
    r"\w\.(?:txt|md|pdf|html?|json|csv|(?:doc|xls|ppt)x?)(?![a-z])|://"
    r"""|["“「'](?:\w+ ?){0,3}(?:handbook|manual|contract|report|readme|手册|合同|报告|说明书)["”」']"""
)
_DEMANDS = {
    "a comparison": _any_of(
        r"compar(?:e|ing|ison)|versus|vs|pros and cons|trade-?offs?|competitors?|competitive",
        "对比|比较(?![好大小多少快慢高低])|竞品|优缺点|优劣|利弊|异同",
    ),
    "analysis": _any_of(
        r"analy[sz]e|analysis|research|investigate|evaluate|assess|audit|survey",
        "分析|调研|研究(?![生员所院])|评估|调查|梳理|评测",
    ),
    "a written piece": _any_of(
        r"(?:write|draft|produce|prepare|create|generate|compile|make|into|deliver)\b[^.?!]{0,40}"
        r"\b(?:report|proposal|review|white ?paper|brief|memo|plan|roadmap|strategy)",
        "(?:写|生成|输出|形成|整理|给出|制定|做|出具|起草)[^。?!]{0,20}(?:报告|方案|综述|白皮书|计划|规划|路线图)",
    ),
    "advice or a design": _any_of(
        r"recommend(?:ations?)?|propose|design an?|^plan|and plan", "建议|推荐|设计一|规划|选型"
    ),
    "several stages": _any_of(
        r"then|after that|finally|for each|step by step",
        r"然后|接着|最后(?!一)|分别|逐一|先[^。]{1,40}再|(?:^|\n)\s*2[.、)]",
    ),
    "depth": _any_of(r"comprehensive|in-depth|thorough|detailed", "全面|深入|详细|系统性"),
}
_LOOK_UP = _any_of(
    r"search|look up|find|check|fetch|latest|current(?:ly)?|today|tomorrow|yesterday|now|this (?:week|month|year)|news"
    r"|weather|price|our|my|according to|https?",
    "搜|查|找|最新|最近|目前|现在|当前|今[天日年]|明天|昨天|新闻|天气|价格|股价|汇率|我们|我的|公司|文档|根据",
)
_QUESTION = _any_of(
    r"^(?:what|who|whom|whose|when|where|which|how (?:many|much|old|long|far)|is|are|was|were|does|did|define)",
    r"什么|谁|哪|多少|几|何时|多久|吗|\?$",
)
_OPEN_ENDED = _any_of(
    r"why|how (?:do|does|can|should|to|would)|should|best|differences?|better",
    "为什么|为何|如何|怎[么样]|应该|区别|差异|哪个更?好",
)
_SHORT, _ENDS = 30, 600


def estimate(task: str, *, follows_on: bool = False) -> Estimate:
    """In a conversation, "ok" may agree to an offer of real work."""
    text = unicodedata.normalize("NFKC", task if len(task) <= 2 * _ENDS else f"{task[:_ENDS]}\n{task[-_ENDS:]}")
    text = text.casefold().strip()
    if _is_only(text, _SMALL_TALK) and not (follows_on and _ASSENT.search(text)):
        return Estimate(0.0, "it is small talk", self_contained=True)
    if _SUM.search(text) and _is_only(text, _AROUND_A_SUM):
        return Estimate(0.1, "it is a sum", self_contained=True)
    request = _QUOTED.sub(" ", text)
    is_all = not (_MORE_THAN_WRITING.search(request) or _NAMES_A_DOCUMENT.search(text))
    if request != text and _REWORDING.search(request) and not _demands(request) and not _LOOK_UP.search(request):
        return Estimate(0.2, "it rewords a text", self_contained=is_all)
    demands, short = _demands(text), _words(text) <= _SHORT
    plain_question = short and bool(_QUESTION.search(text)) and not _OPEN_ENDED.search(text)
    if demands:
        # A question may only mention analysis or a design, and a long text may only contain the words.
        sure = len(demands) > 1 and not plain_question and len(task) <= 2 * _ENDS
        score = min(0.6 + 0.1 * len(demands), 1.0) if len(demands) > 1 else 0.6
        return Estimate(round(score, 2), f"it asks for {', '.join(demands)}", sure)
    if short and _LOOK_UP.search(text) and not _OPEN_ENDED.search(text):
        return Estimate(0.5, "it asks for something to be looked up")
    if short and _LIGHT_WRITING.search(text):
        return Estimate(0.2, "it asks for a few lines of writing", self_contained=is_all)
    if plain_question:
        return Estimate(0.2, "it is one short question")
    return Estimate(0.5, "its wording does not show how much work it is", sure=False)


def _demands(text: str) -> list[str]:
    found = [name for name, pattern in _DEMANDS.items() if pattern.search(text)]
    return found + ["several answers"] * (text.count("?") > 1)


def _is_only(text: str, pattern: re.Pattern[str]) -> bool:
    return not any(map(str.isalnum, pattern.sub("", text)))


def _words(text: str) -> float:
    """A Chinese word has about two characters."""
    return len(re.findall(r"[a-z0-9]+", text)) + sum(not each.isascii() and each.isalpha() for each in text) / 2
