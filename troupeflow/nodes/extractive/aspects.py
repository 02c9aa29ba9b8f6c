"""What products are usually compared on, and the words in which documents speak of it."""

from dataclasses import dataclass

from troupeflow.tools.documents.terms import keywords


@dataclass(frozen=True)
class Aspect:
    english: str
    chinese: str
    synonyms: str
    signs: str = ""
    """Words that a sentence on this aspect tends to hold, though they do not mean it."""

    @property
    def words(self) -> str:
        return f"{self.english} {self.chinese} {self.synonyms}"


USUAL_ASPECTS = [
    Aspect(
        "Pricing", "价格", "cost fee cheap cheaper expensive 定价 收费 费用 售价 便宜 成本", "free monthly 免费 每月"
    ),
    Aspect("Features", "功能", "capability functionality 特性 能力", "offer 提供"),
    Aspect(
        "Security", "安全", "secure compliance privacy 合规 隐私", "encrypted encryption certified audit 加密 认证 审计"
    ),
    Aspect("Integrations", "集成", "ecosystem 生态 对接", "API plugin webhook 接口 插件"),
    Aspect("Deployment", "部署", "hosting 托管", "cloud premises 私有化"),
    Aspect("Performance", "性能", "speed fast faster 速度", "latency throughput 延迟 吞吐"),
    Aspect("Customers", "客户", "audience market 市场 受众"),
    Aspect("Strengths", "优势", "advantage pros 优点 亮点"),
    Aspect("Weaknesses", "不足", "drawback disadvantage cons shortcoming 缺点 劣势 短板 局限", "lack cannot 缺少"),
]


def usual_aspects(text: str) -> list[Aspect]:
    """Those that `text` names, in either language."""
    named = set(keywords(text))
    return [aspect for aspect in USUAL_ASPECTS if named.intersection(keywords(aspect.words))]


def with_synonyms(text: str) -> str:
    return " ".join([text, *(aspect.words for aspect in usual_aspects(text))])


def with_signs(text: str) -> str:
    return " ".join([with_synonyms(text), *(aspect.signs for aspect in usual_aspects(text))])
