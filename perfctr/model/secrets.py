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
_RANDOM_TEXT = re.compile(r"(?=\D*\d)[A-Za-z0-9+=]{20,}|[0-9a-f-]{36}")

_NAME = r"(?<![\w.-])(?P<name>[\w.-]+)"
_QUOTED = r"""\\"[^"]*\\"|"(?:\\.|[^"\\])*"|'[^']*'"""
_BARE = r"""(?:\\.|[^\s;&|'"`\\])"""
# What stands before a value: NAME=, ["NAME"] =, "NAME":, a header's NAME:, --NAME or "NAME",.
_LABEL = re.compile(
    _NAME
    + r"""(?P<joint>(?:\\?["']\])? *=(?!=) *|(?:\\?["'] *)?: *|\\?["'],\s*|["']?(?:\s|\\\n)+)"""
)
_VALUE = re.compile(
    rf"""\[\s*(?:(?:{_QUOTED})[\s,]*)+\]|\$?(?:{_QUOTED})(?:{_QUOTED}|(?![],)}}]){_BARE})*"""
    # A quote after bare text is part of the value only if no space follows: else it ends a string.
    rf"""|["']?{_BARE}+(?:["'][^\s"']+["']{_BARE}*)*""",
    re.DOTALL,
)
_TAKES_SEVERAL = re.compile(r"--.*api[_-]keys")  # all values up to the next option
_MORE_VALUES = re.compile(rf"(?: +(?![-<>]|\d>)(?:{_QUOTED}|{_BARE}+))*")
_HEADER_VALUE = re.compile(r"""[^"'\n\\]+""")
_AUTH_SCHEME = re.compile(r"(?:Bearer|Basic|Token) +", re.IGNORECASE)
_OPTION = re.compile(r"""["']?(--\w|-[A-Za-z]$)""")
# A whole argument such as NAME=VALUE, or --env=NAME=VALUE.
_ASSIGNMENTS = [re.compile(rf"(?s){option}([\w.+-]+)=(.*)") for option in ("", r"-[\w-]+=")]
_USER_OPTIONS = ("-u", "--user", "--proxy-user")  # curl's, which take USER:PASSWORD

# Each of these is replaced by its first group and the mask.
_PASSWORD_IN_URL = re.compile(
    r"""(\b(?:postgres|mysql|mongodb|redis|amqp)[\w+]{0,20}://[^\s/:]*:  # with no @ in their paths
         | ://[^\s/:]*:(?!\d+/))
        (?!\d+['"]\W) (?:(?!://|"[,:;)}\]])\S)+ (?=@(?!sha256:))""",
    re.VERBOSE,
)
_TOKEN_IN_URL = re.compile(r"(?i)((?:http|redis)s?://)[^\s/:@]+(?=(?::|:x-oauth-basic)?@)")
_USER_AND_PASSWORD = re.compile(r"""((?<!\S)-[fksSL]*u[A-Za-z][\w.@-]*:)[^\s"']+""")  # curl -ume:x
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


def _last_two_words(name: str) -> list[str]:
    """Of a name such as --api-key, API_KEY or apiKey."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _TRAILING_WORD.sub("", name))
    return [word.lower() for word in ["", "", *words][-2:]]


def _is_secret(name: str, value: str) -> bool:
    qualifier, last = _last_two_words(name)
    if _VARIANT.search(name) or last.startswith("passw") or last == "secret":
        return True
    if _HARMLESS_QUALIFIERS.fullmatch(qualifier) or name == "PWD":
        return False
    if _SECRET_ENDINGS.search(last):
        return True
    if not _AMBIGUOUS_ENDINGS.fullmatch(last) or re.fullmatch(r"[\d.]{1,3}", value):
        return False
    if not qualifier or name.isupper():
        return True
    return bool(_SECRET_QUALIFIERS.fullmatch(qualifier) or _RANDOM_TEXT.fullmatch(value))


def _masked_value(name: str, value: str) -> str:
    """The value of an option, a variable or a header, as it may be shown."""
    if name in _USER_OPTIONS:
        user, _, password = value.partition(":")
        return f"{user}:{MASK}" if password and not (user + password).isdecimal() else value
    if not value or not _is_secret(name, value):
        return value
    scheme = _AUTH_SCHEME.match(value)
    return (scheme[0] if scheme else "") + MASK


def _may_be_secret(name: str, beginning: str) -> bool:
    """By the beginning of its value, as the end can be far off."""
    random = _RANDOM_TEXT.match(beginning.lstrip("\\\"'[$ "))
    return name in _USER_OPTIONS or _is_secret(name, random[0] if random else MASK)


def _value_after(label: re.Match[str], text: str) -> tuple[int, int] | None:
    """Where in the text that label's value is, without its quotes."""
    name, joint, start = label["name"], label["joint"].strip(), label.end()
    is_option = "=" not in joint and ":" not in joint
    before = text[max(label.start() - 3, 0) : label.start()]
    # As in setdefault("NAME", ...).
    is_variable = name.isupper() and "," in joint and before.rstrip("\\\"'").endswith("(")
    if is_option and not (name.startswith("-") or is_variable):
        return None
    if not _may_be_secret(name, text[start : start + 100]):
        return None
    opening = before[-1:]
    if joint == "=" and opening in ("'", '"') and (end := text.find(opening, start)) > start:
        return start, end  # "NAME=a b"
    found = (joint == ":" and _HEADER_VALUE.match(text, start)) or _VALUE.match(text, start)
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
    for pattern in (_TOKEN_IN_URL, _PASSWORD_IN_URL, _USER_AND_PASSWORD, _WEBHOOK, _KNOWN_TOKEN):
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
            argument = argument[: found.start(2)] + _masked_value(found[1], found[2])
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
