"""Masks passwords and tokens in a command line, as results are shared and published.

A secret is recognised by the name that it is given to, by its place in a URL, or by its shape.
"""

import re
from collections.abc import Sequence
from typing import Any

MASK = "***"

# The last word of a name says what its value is: --hf-token is a secret, and --token-file is not.
_SECRET_ENDINGS = re.compile(
    r"(token|secrets?|passw(or)?ds?|passphrase|credentials?|authorization|bearer|cookie|sshpass"
    r"|(api|access|secret)key)$"
)
# Words that may follow that one, as in HF_TOKEN_WRITE or SECRET_KEY_BASE.
_TRAILING_WORD = re.compile(r"[_.-](value|base|read|write|prod|dev)$", re.IGNORECASE)
# In a variable's name any may follow these, as in API_KEY_OPENAI, unless they describe the secret.
_VARIANT = re.compile(
    r"(API_KEY|SECRET|PASSWORD|(HF|HUB|API|AUTH|ACCESS|GITHUB)_TOKEN)_"
    r"(?!.*(FILE|PATH|DIR|CACHE|IDS?|NAME|URL|TYPE|LENGTH)$)"
)
# These have other meanings too, as in --sort-key, so the rest of the name or the value decides.
_AMBIGUOUS_ENDINGS = re.compile(r"keys?|pass|pwd|pat|auth|sig|signature")
_SECRET_QUALIFIERS = re.compile(
    r"api|access|secret|private|auth|license|encryption|signing|master|account|client|app|admin"
    r"|basic|user|db|proxy|hf|hub|wandb|openai|anthropic|aws|ngc|github|smtp|ftp|redis|mysql"
)
# A language model's tokens, as in --eos-token, and switches, as in --no-auth.
_HARMLESS_QUALIFIERS = re.compile(
    r"bos|eos|eot|pad|unk|sep|cls|mask|stop|start|end|special|image|placeholder|first|last|next"
    r"|new|max|min|num|per|no"
)
_SWITCH = re.compile(r"true|false|none", re.IGNORECASE)
_COUNT_OR_WORD = re.compile(r"\d{1,7}|[A-Za-z]{1,7}")  # as after --input-token
_RANDOM_TEXT = re.compile(
    r"(?=[A-Za-z+=]{0,19}\d)[A-Za-z0-9+=]{20}|[0-9a-f-]{36}|^(?=.*[A-Z])[A-Za-z0-9+/]{40}(?![\w./])"
)

_NAME = r"(?<![\w.-])(?P<name>[\w.-]+)"
_QUOTED = r"""\\"[^"]*\\"|"(?:\\.|[^"\\])*"|'[^']*'"""
_BARE = r"""(?:\\.|[^\s;&|'"`\\])"""
# A token ends there, as in token=...,dtype=half. A password may hold any text, and so does not.
_NEXT_SETTING = re.compile(r",[A-Za-z][\w.-]{2,99}=")
# What stands before a value: NAME=, ["NAME"] =, "NAME":, a header's NAME:, --NAME or "NAME",.
_LABEL = re.compile(
    _NAME
    + r"""(?P<joint>(?:\\?["']\])? *=(?!=) *|(?:\\?["'] *)?: *|\\?["'],\s*|["']?(?:\s|\\\n)+)"""
)
_PASSWORD_VALUE, _VALUE = (
    re.compile(
        rf"""\[\s*(?:(?:{_QUOTED})[\s,]*)+\]|\$?(?:{_QUOTED})(?:{_QUOTED}|(?![],)}}]){bare})*"""
        # A quote after bare text is part of the value only if no space follows: else it ends a
        # string.
        rf"""|["']?{bare}+(?:["'][^\s"']+["']{bare}*)*""",
        re.DOTALL,
    )
    for bare in (_BARE, f"(?:(?!{_NEXT_SETTING.pattern}){_BARE})")
)
_TAKES_SEVERAL = re.compile(r"--.*api[_-]keys")  # all values up to the next option
_MORE_VALUES = re.compile(rf"(?: +(?![-<>]|\d>)(?:{_QUOTED}|{_BARE}+))*")
_HEADER_VALUE = re.compile(r"""[^"'\n\\]+""")
_AUTH_SCHEME = re.compile(r"(?:Bearer|Basic|Token) +", re.IGNORECASE)
_OPTION = re.compile(r"""["']?(--\w|-[A-Za-z]$|\d?>+$|<$)""")  # or a redirection
# A whole argument such as NAME=VALUE, or --env=NAME=VALUE.
_ASSIGNMENTS = [re.compile(rf"(?s){option}([\w.+-]+)=(.*)") for option in ("", r"-[\w-]+=")]
_USER_OPTION = re.compile(r"-[fksSL]*u|--(proxy-)?user")  # curl's, which take USER:PASSWORD

# Each of these is replaced by its first group and the mask.
_PASSWORD_IN_URL = re.compile(
    r"""(\b(?:postgres|mysql|mongodb|redis|amqp)[\w+]{0,20}://[^\s/:]*:  # with no @ in their paths
         | ://[^\s/:]*:(?!\d+/))
        (?!\d+['"]\W) (?:(?!://|"[,:;)}\]])\S)+ (?=@(?!sha256:))""",
    re.VERBOSE,
)
_TOKEN_IN_URL = re.compile(r"(?i)((?:http|redis)s?://)[^\s/:@]+(?=(?::|:x-oauth-basic)?@)")
_USER_AND_PASSWORD = re.compile(r"""((?<!\S)-[fksSL]*u[A-Za-z][\w.@-]*:)[^\s"']+""")  # curl -ume:x
_AFTER_A_WORD = re.compile(r"""(\b(?:Bearer|wandb login(?: --\S+)*) +)[\w.~+/=-]{16,}""")
_WEBHOOK = re.compile(r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+")
_KNOWN_TOKEN = re.compile(
    r"""(?<![\w-])()(?:
        hf_[A-Za-z0-9]{30,}                                 # Hugging Face
      | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,}     # GitHub
      | glpat-[\w-]{20,}                                    # GitLab
      | sk-[\w-]{32,}                                       # OpenAI and Anthropic
      | nvapi-[\w-]{30,}                                    # NVIDIA
      | A[KS]IA[A-Z0-9]{16}\b                               # AWS
      | AIza[\w-]{35}                                       # Google
      | xox[abprs]-[\w-]{10,}                               # Slack
      | eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+                   # a JSON web token
    )""",
    re.VERBOSE,
)
_BY_SHAPE = (
    _TOKEN_IN_URL,
    _PASSWORD_IN_URL,
    _USER_AND_PASSWORD,
    _AFTER_A_WORD,
    _WEBHOOK,
    _KNOWN_TOKEN,
)


def _last_two_words(name: str) -> list[str]:
    """Of a name such as --api-key, API_KEY or apiKey."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _TRAILING_WORD.sub("", name))
    return [word.lower() for word in ["", "", *words][-2:]]


def _is_password(name: str) -> bool:
    return "pass" in (last := _last_two_words(name)[1]) or last == "pwd"


def _is_secret(name: str, value: str) -> bool:
    qualifier, last = _last_two_words(name)
    if _SWITCH.fullmatch(value):
        return False
    if _VARIANT.search(name) or last.startswith("passw") or last == "secret":
        return True
    if _HARMLESS_QUALIFIERS.fullmatch(qualifier) or name == "PWD":
        return False
    surely = not qualifier or name.isupper() or bool(_SECRET_QUALIFIERS.fullmatch(qualifier))
    if _SECRET_ENDINGS.search(last):
        return surely or last != "token" or not _COUNT_OR_WORD.fullmatch(value)
    if not _AMBIGUOUS_ENDINGS.fullmatch(last) or re.fullmatch(r"[\d.]{1,3}", value):
        return False
    return surely or bool(_RANDOM_TEXT.search(value))


def _masked_value(name: str, value: str) -> str:
    """The value of an option, a variable or a header, as it may be shown."""
    if _USER_OPTION.fullmatch(name):
        user, _, password = value.partition(":")
        return f"{user}:{MASK}" if password and not (user + password).isdecimal() else value
    if not value or not _is_secret(name, value):
        return value
    scheme = _AUTH_SCHEME.match(value)
    return (scheme[0] if scheme else "") + MASK


def _value_after(label: re.Match[str], text: str) -> tuple[int, int] | None:
    """Where in the text that label's value is, without its quotes."""
    name, joint, start = label["name"], label["joint"].strip(), label.end()
    before, ahead = text[max(label.start() - 3, 0) : label.start()], text[start : start + 60]
    # A value's end can be far off, and so is looked for only if its beginning may be a secret's.
    # The mask stands for the rest, so that a short beginning is not taken for a switch or a count.
    if not (_USER_OPTION.fullmatch(name) or _is_secret(name, ahead + MASK)):
        return None
    is_option = "=" not in joint and ":" not in joint
    in_call = name.isupper() and "," in joint and before.rstrip("\\\"'").endswith("(")
    named = in_call or ("_" in name and _RANDOM_TEXT.search(ahead.partition(" ")[0]))
    if (is_option and not name.startswith("-") and not named) or (joint, before[-1:]) == (":", "/"):
        return None
    opening = before[-1:]
    if joint == "=" and opening in ("'", '"') and (end := text.find(opening, start)) > start:
        return start, end  # "NAME=a b"
    value = _PASSWORD_VALUE if _is_password(name) else _VALUE
    found = (joint == ":" and _HEADER_VALUE.match(text, start)) or value.match(text, start)
    if not found or (is_option and _OPTION.match(found[0])):
        return None
    more = _TAKES_SEVERAL.fullmatch(name) and is_option and _MORE_VALUES.match(text, found.end())
    if more and more[0]:
        return start, more.end()
    if items := re.fullmatch(r"""(?s)\[\s*(\\?["'])(.*?)\1[\s,]*\]""", found[0]):
        return start + items.start(2), start + items.end(2)
    quote = re.match(r"""\\?["']""", found[0])
    margin = len(quote[0]) if quote and found[0].endswith(quote[0]) else 0
    return start + margin, found.end() - margin


def masked_text(text: str) -> str:
    """For text that may hold several words, such as a shell's script."""
    for pattern in _BY_SHAPE:
        text = pattern.sub(rf"\1{MASK}", text)
    parts: list[str] = []
    done = 0
    for label in _LABEL.finditer(text):
        if label.start() >= done and (span := _value_after(label, text)):
            start, end = span
            if (shown := _masked_value(label["name"], text[start:end])) != text[start:end]:
                parts += text[done:start], shown
                done = end
    return "".join([*parts, text[done:]])


def _masked_argument(previous: str, argument: str) -> str:
    if re.fullmatch(r"-[\w.-]+", previous) and not _OPTION.match(argument) and argument != "--":
        argument = _masked_value(previous, argument)
    is_script = re.fullmatch(r"-[a-z]*c", previous)  # in which a value ends at a space
    for pattern in () if is_script else _ASSIGNMENTS:
        if found := pattern.fullmatch(argument):
            name, value = found.groups()
            value = value if _is_password(name) else _NEXT_SETTING.split(value, 1)[0]
            start, end = found.start(2), found.start(2) + len(value)
            argument = argument[:start] + _masked_value(name, value) + argument[end:]
    return masked_text(argument)


def masked(command: Sequence[str]) -> list[str]:
    """The command with each secret replaced by the mask."""
    shown, previous = [], ""
    for argument in command:
        shown.append(_masked_argument(previous, argument))
        takes_more = _TAKES_SEVERAL.fullmatch(previous) and not argument.startswith("-")
        previous = previous if takes_more else argument
    return shown


def masked_quotations(data: Any) -> Any:
    """Decoded JSON, masked where a remedy quotes the command, as in `python -m perfctr ...`."""
    if isinstance(data, dict):
        return {key: masked_quotations(item) for key, item in data.items()}
    if isinstance(data, list):
        return list(map(masked_quotations, data))
    return masked_text(data) if isinstance(data, str) and " -m perfctr " in data else data
