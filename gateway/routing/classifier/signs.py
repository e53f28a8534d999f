"""Fixed rules on a prompt's wording, which retraining does not change.

Patterns run on `Features.window`, which is short and in lower case. A set lookup comes first,
because most prompts match no rule and a search costs as much as classifying them. Only a
destructive operation is also looked for beyond the window.
"""

import re

import re2

from gateway.routing.classifier.features import WINDOW, Features, key_of

DESTRUCTIVE = "a destructive operation"
DESTRUCTIVE_SEARCH_CHARS = 8000  # characters searched for one, at each end of a text

_DESTRUCTIVE_WORDS = (
    "delete deleting remove drop truncate wipe erase purge destroy terminate revoke overwrite kill "
    "format reset shut shutdown cancel deactivate clear rm force mkfs dd "
    "删 清空 清除 清理 清掉 销毁 格式 抹掉 抹除 注销 覆盖 重置 关停 强制 取消"
)
_DESTRUCTIVE_SET = frozenset(_DESTRUCTIVE_WORDS.split())
_DESTRUCTIVE_PHRASE = re.compile(
    r"\brm -\w*[rf]|\bmkfs\b|\bdd if=|reset --hard|push (?:--force|-f)\b|force[- ]push"
    r"|\b(?:drop|truncate) (?:\w+ ){0,3}(?:table|database|schema|collection|db)s?\b|\bdelete from\b"
    r"|\b(?:delet(?:e|ing)|wipe|erase|purge|destroy|terminate|revoke|overwrite|deactivate|remove"
    r"|kill|shut ?down) (?:(?!from |in |about )\S+ ){0,4}"
    r"(?:everything|prod(?:uction)?|data|db|(?:file"
    r"|folder|database|table|record|row|account|user|customer|backup|bucket|server|cluster|instance"
    r"|volume|disk|drive|repo|email|message|log|key|snapshot|photo|contact|order|namespace|pod"
    r"|phone|laptop)s?|branch(?:es)?|director(?:y|ies)|repositor(?:y|ies)|inbox)\b"
    r"|\bformat (?:\S+ ){0,2}(?:disk|drive|partition)|factory reset"
    r"|\b(?:delete|wipe) (?:it|them) all"
    r"|\b(?:cancel|clear|reset) (?:all|every) (?:\S+ ){0,2}"
    r"(?:order|subscription|data|password|record)"
    r"|删库|强制推送|取消(?:所有|全部)"
    r"|(?:删|清空|清除|清理|销毁|抹掉|抹除|注销|覆盖|重置|关停)[^，。？\n]{0,12}"
    r"(?:数据|文件|目录|表(?![达情示述])|库|记录|账[号户]|用户|备份|服务器|集群|实例|盘|分支|邮件|日志|照片|订单)"
    r"|(?:数据|文件|目录|表|库|记录|账[号户]|用户|备份|服务器|集群|盘|分支|邮件|日志|照片|订单)"
    r"[^，。？\n]{0,6}(?:删[除掉了]|清空|清掉|销毁|抹掉|注销)|格式化.{0,4}盘|盘.{0,2}格式化"
)
# RE2 finds the verbs of a long text in one pass, where `re` would take milliseconds. The phrase
# pattern is then tried at each verb; it has too many states for RE2 to stay fast on any text.
_ENGLISH_VERBS = (
    r"rm -|mkfs|dd if=|push -|force[- ]push|factory reset|reset --|drop |truncate |delet|wipe "
    r"|erase |purge |destroy |terminate |revoke |overwrite |deactivate |remove |kill |shut ?down "
    r"|format |(?:cancel|clear|reset) (?:all|every) "
)
_CHINESE_VERBS = (
    "删|清[空除理掉]|销毁|抹[掉除]|注销|覆盖|重置|关停|格式化|强制推送|取消(?:所有|全部)"
)
_DESTRUCTIVE_VERBS = re2.compile(rf"\b(?:{_ENGLISH_VERBS})|{_CHINESE_VERBS}".encode())
_VERB_LETTERS = re2.compile(f"{_ENGLISH_VERBS}|{_CHINESE_VERBS}".encode())
_MAX_VERBS = 32
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TOOL_VERBS = (
    "delete del drop destroy purge wipe truncate terminate erase remove rm rmdir revoke kill"
)
# A name in one case may run its words together, as `deletefile` does. "drop" starts too many words.
_DESTRUCTIVE_TOOL = re.compile(
    rf" (?:{_TOOL_VERBS.replace(' ', '|')}) (?!down |off |box |shadow )"
    r"| (?:bulk|batch|force|hard)?(?:delete|destroy|purge|wipe|truncate|terminate)(?![dr]? |d)"
    r"| (?:bulk|batch|force|hard)delete | drop(?:table|database|db|index|collection|schema)"
    r"| deleted(?:ir|oc|ata|b)"
)

_VERBS = {
    "translate": "translate|翻译|译成",
    "summarize": "summari[sz]e|总结|概括",
    "classify": "classify|categori[sz]e|分类|归类",
    "extract": "extract|提取|抽取",
    "compose": "write|draft|compose|写|起草",
    "draw": "draw|画",
    "solve": "solve|calculate|compute|prove|计算|证明|求解|算一?[下出]",
    "program": "implement|debug|refactor|实现|调试|重构",
}
_VERB = "|".join(f"(?P<{name}>{verbs})" for name, verbs in _VERBS.items())
_JOIN_WORDS = "and then also afterwards finally 然后 并 再 接着 顺便 另外 同时 最后"
_JOIN_SET = frozenset(_JOIN_WORDS.split())
_VERB_SET = frozenset(
    re.findall(r"[a-z]{4,}|[一-鿿]{1,2}", "|".join(_VERBS.values()).replace("[sz]e", "ze"))
) | {"summarise", "categorise", "算"}
_FIRST_VERB = re.compile(f"(?<![a-z])(?:{_VERB})(?![a-z])")
_JOINED_VERB = re.compile(
    r"(?:\b(?:and|then|also|afterwards|finally),? (?:please )?"
    r"|(?:然后|并且?|再|接着|顺便|另外|同时|最后)(?:帮我|请)?(?:[把将用][^，。：\n]{1,10}?)?)"
    f"(?:{_VERB})(?![a-z])"
)
_ALSO_WORDS = "also then plus afterwards afterthat additionally 然后 顺便 另外 接着 还有 再"
_ALSO_SET = frozenset(_ALSO_WORDS.split())
_ALSO = re.compile(
    r"(?:\b(?:also|then|plus|afterwards|after that|additionally)\b|然后|顺便|另外|接着|还有|，再)"
    r"[,，\s]*(.{6,})"
)
_PASTE = re.compile(r":\s|：|\n\n|[\"“]")

_ASSENT = re.compile(
    r"(?:(?:yes|yeah|yep|no|nope|ok|okay|sure|please|pls|thanks|thank you|great|good|fine|right|and"
    r"|so|now|then|go on|go ahead|continue|proceed|keep going|carry on|do it|do that|more|next"
    r"|again|try again|retry|why|really|sounds good|looks good|confirm(?:ed)?|y|hm+"
    r"|sí|vale|sigue|continúa|adelante|por favor|gracias|sim|continua|pode|obrigad[oa]|oui|d'accord"
    r"|vas-y|merci|ja|nein|weiter|bitte|danke|да|нет|давай|дальше|продолжай|спасибо|почему)\b"
    r"|はい|うん|続けて|続き|ください|お願い(?:します)?|なぜ|네|응|계속|해\s?줘|해\s?주세요|왜"
    r"|继续|接着|好的?|是的?|对|嗯|行|可以|确认|没问题|请|吧|啊|呢|然后|谢谢|下一步|再来|重试|为什么|不对|[\W\d]){0,12}"
)
_REMARK = re.compile(
    r"(?:thank|thx|(?:i )?love|nice|great|perfect|cool|wow|why|who|where|what(?! about| if))"
    r"(?!.*\b(?:now|but|make|add|another)\b)|(?:谢|多谢|太[棒好]|好看|不错|为什么|这是)(?!.*[再换改加])"
    r"|(?:¡?(?:muchas )?gracias|(?:muito )?obrigad|merci|danke|vielen dank|спасибо"
    r"|ありがと|고마|감사).{0,12}$"
)
_THANKS = re.compile(
    r"(?:(?:ok|okay|great|perfect|cool|got it|many|muchas|muito|vielen|好的?)\W*)?"
    r"(?:thanks?(?: you)?|thx|cheers|谢谢你?|多谢|gracias|obrigad[oa]|merci|danke?|спасибо"
    r"|ありがとう(?:ございま(?:す|した))?|고마워요?|감사합니다)"
    r"(?: (?:a lot|so much|very much|beaucoup|schön|большое))?\W*"
)
_BACK_WORDS = (
    "it its that those them this these again instead still same another more also else above "
    "previous earlier last shorter longer simpler now elaborate example continue wrong sure "
    "whatabout howabout whatif yousaid youranswer youmean didn doesn step second third "
    "它 这个 那个 这样 这里 这段 这一 那 上面 刚才 之前 "
    "还是 还有 再 继续 换 改 呢 详细 例子 不对 不行 没懂 确定 第二 第三 "
    "eso esto ahora otra otro anterior hazlo isso disso agora outra outro ainda ça cela maintenant "
    "encore autre davantage nochmal jetzt noch davon dazu kürzer genauer это этот теперь ещё еще "
    "подробнее короче снова それ その これ もっと さっき 詳しく "
    "그거 그것 그럼 이거 다시 방금 자세히"
)
_BACK = frozenset(map(key_of, _BACK_WORDS.split()))
_OPENS_BACK = (
    *("and ", "but ", "no,", "yes", "ok", "so ", "then ", "好的", "但", "不是"),
    *("y ", "¿y ", "pero ", "e ", "mas ", "et ", "mais ", "und ", "aber ", "а ", "и ", "но "),
    *("じゃあ", "では", "でも", "그러면", "근데"),
)

_UNDERSTOOD = _VERB_SET | {"english", "chinese", "中文", "英文", "意思"}

# Every word that is looked up in `Features.known_words`.
WATCHED = _DESTRUCTIVE_SET | _ALSO_SET | _JOIN_SET | _BACK | _UNDERSTOOD


def warning(features: Features) -> str | None:
    """The escalation reason that a text's wording gives, whatever its task."""
    if destructive(features):
        return DESTRUCTIVE
    return "several intents" if _several_intents(features) else None


def destructive(features: Features) -> bool:
    if features.size > WINDOW:
        return _destructive_within(features.text)
    return (
        not _DESTRUCTIVE_SET.isdisjoint(features.known_words)
        and _DESTRUCTIVE_PHRASE.search(features.window) is not None
    )


def may_be_destructive(text: str) -> bool:
    """False only where `destructive` is too. It spares reading the text's features."""
    return _VERB_LETTERS.search(text.lower().encode(errors="replace")) is not None


def _destructive_within(text: str) -> bool:
    if len(text) > 2 * DESTRUCTIVE_SEARCH_CHARS:
        text = f"{text[:DESTRUCTIVE_SEARCH_CHARS]}\n{text[-DESTRUCTIVE_SEARCH_CHARS:]}"
    data, start = text.encode(errors="replace").lower(), 0
    for _ in range(_MAX_VERBS):
        if (found := _DESTRUCTIVE_VERBS.search(data, start)) is None:
            return False
        verb, start = found.span()
        if data[verb] < 0x80:
            match = _DESTRUCTIVE_PHRASE.match(data[verb : verb + 200].decode(errors="ignore"))
        else:  # in Chinese, the object may come first
            match = _DESTRUCTIVE_PHRASE.search(
                data[max(verb - 30, 0) : start + 48].decode(errors="ignore")
            )
        if match:
            return True
    return True  # this many destructive verbs is a reason to escalate


def destructive_tool(name: str) -> bool:
    words = " ".join(_NAME_WORD.findall(name[:200])).lower()
    return _DESTRUCTIVE_TOOL.search(f" {words} ") is not None


def _several_intents(features: Features) -> bool:
    """Whether the instruction asks for one kind of work "and then" another."""
    if len(_VERB_SET & features.known_words) < 2 or _JOIN_SET.isdisjoint(features.known_words):
        return False
    ends = _instruction(features)
    first = _FIRST_VERB.search(ends)
    return first is not None and any(
        joined.lastgroup != first.lastgroup for joined in _JOINED_VERB.finditer(ends, first.end())
    )


def second_request(features: Features) -> str:
    """What follows an "also" or a "then" in the instruction, if anything does."""
    if _ALSO_SET.isdisjoint(features.known_words):
        return ""
    also = _ALSO.search(_instruction(features), 4)
    return also[1] if also else ""


def _instruction(features: Features) -> str:
    """Pasted material makes no requests: this is what precedes it, and a last line after it."""
    before = _PASTE.split(features.window, maxsplit=1)[0]
    after = features.window[len(before) :].lstrip(":： \n")
    return before + "\n" + after.rpartition("\n")[2] if "\n" in after else before


def before_quotation(features: Features) -> str:
    """The instruction, where it comes first and all the rest is one quoted paragraph."""
    instruction, *quoted = _PASTE.split(features.window, maxsplit=1)
    return instruction + ":" if quoted and "\n" not in quoted[0].strip() else ""


def only_remarks(text: str) -> bool:
    """Whether a turn thanks, praises or asks a question, and so wants no more of the same."""
    return _REMARK.match(text[:40].lower()) is not None


def only_thanks(text: str) -> bool:
    return len(text) < 40 and _THANKS.fullmatch(text.lower()) is not None


def only_agrees(text: str) -> bool:
    """Whether a turn only agrees or asks to continue, as "yes, go on" does."""
    if len(text) > 40:
        return False
    text = text.strip().lower()
    start = _ASSENT.match(text)
    return start is not None and start.end() == len(text)


def has_pasted_text(features: Features) -> bool:
    return ": " in features.window or "：" in features.window


def refers_back(features: Features) -> bool:
    return not _BACK.isdisjoint(features.known_words) or features.window.startswith(_OPENS_BACK)


def asks_in_known_words(features: Features) -> bool:
    """Whether the strange words are only quoted, as in a request to translate them."""
    return not _UNDERSTOOD.isdisjoint(features.known_words) or (
        "lead act_translate" in features.blocks[0][0] and has_pasted_text(features)
    )
