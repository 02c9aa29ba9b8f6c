"""The views' own words in the reader's language. Those that scripts write are in `static/words.js`."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_language = ContextVar("language", default="en")
_CHINESE = {
    "ready": "就绪",
    "not started": "未开始",
    "not run": "未运行",
    "running": "运行中",
    "paused": "已暂停",
    "needs an answer": "等待回答",
    "done": "完成",
    "inherited": "沿用",
    "edited": "已修改",
    "failed": "失败",
    "cancelled": "已取消",
    "undone": "已撤销",
    "replaced": "已替换",
    "agent": "智能体",
    "function": "函数",
    "builtin": "内置步骤",
    "model call": "次模型调用",
    "token": "个 token",
    "item": "项",
    "character": "个字符",
    "more character": "个字符",
    "no model calls": "没有调用模型",
    "tokens unknown": "token 数未知",
    "try {}": "第 {} 次尝试",
    "by {}": "由 {} 完成",
    "tools: {}": "工具：{}",
    "the plan's steps": "计划中的步骤",
    "calls": "调用",
    "answers": "回答",
    "may hand off": "可以转交",
    "replaced {}": "替换了 {}",
    "from replan {}": "来自第 {} 次重新规划",
    "replaced by replan {}": "被第 {} 次重新规划替换",
    "No step has run yet.": "还没有运行任何步骤。",
    "Diff": "差异",
    "{} different · {} the same": "{} 处不同 · {} 处相同",
    "What each cost": "各自的开销",
    "Calls": "调用次数",
    "Tokens in": "输入 token",
    "Tokens out": "输出 token",
    "Cost": "费用",
    "unknown": "未知",
    "The same in both": "两者相同",
    "not in this run": "这次运行中没有",
}


@contextlib.contextmanager
def speaking(language: str) -> Iterator[None]:
    """Meanwhile `say` gives Chinese for "zh", and English for any other language."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def is_english() -> bool:
    return _language.get() != "zh"


def say(english: str, *values: object) -> str:
    return (english if is_english() else _CHINESE.get(english, english)).format(*values)
