"""What a column's name hints at. Values come first; a name only settles what they leave open."""

import functools
import re
from typing import Literal, TypeAlias

Hint: TypeAlias = Literal[
    "id", "psu", "stratum", "unit", "code", "survey weight", "weight", "year", "text", "ending", ""
]

_UNITS = (
    "school|sch|class|classroom|teacher|pupil|student|stud|hh|household|family|fam|person|pers"
    "|resp|respondent|participant|subject|subj|patient|pat|case|user|customer|cust|record|sample"
    "|firm|company|store|clinic|hospital|centre|center|ward|site|station|plot|batch|village"
    "|district|tract|team|interviewer|schule|haushalt|escuela|hogar|ecole|学校|班级|家庭"
)
_NUMBER = "no|nr|num|number|code|key"
_WEIGHT = "weights?|wts?|wgts?|wghts?|gewicht|poids|peso"
_SURVEY = (
    "final|fin|fnl|finl|sample|sampling|samp|survey|svy|design|base|person|pers|per|hh|household"
    "|pop|population|post|poststrat|rake|raked|raking|calibrated|case|resp|respondent|student|stu"
    "|expansion|analysis|replicate|panel|mec|int|p|pw"
)
_CODED = (
    "code|region|state|province|county|country|nation|nationality|zip|zipcode|postcode|fips|race"
    "|ethnicity|religion|marital|marital status|occupation|industry|sector|language"
    "|party( id)?|brand|species|sex|gender|type|category"
)
# Each pattern is for the whole name, in lower case, with one space between its words.
_HINTS: dict[Hint, str] = {
    "stratum": r"(.* )?(sdmv|v|var)?(stratum|strata|strat|stra)( ?(id|\d+))?",
    "psu": r"(.* )?(sdmv|v|var)?(psu|cluster)( ?(id|no|number|\d+))?",
    "id": rf"(?!.*(party|gender) id)(.* )?(id|uuid|guid|serial|seqn|identifier)( .*)?"
    rf"|(.* )?({_UNITS}) ?id ?\w?\d*"
    rf"|id ?({_UNITS}).*|(.* )?({_UNITS}|row|serial) ?({_NUMBER})( \d+)?|[hp]id|index|row"
    r"|unnamed \d+|.*(编号|序号)",
    "unit": rf"({_UNITS})( name| \d+)?",
    "survey weight": rf"(.* )?({_SURVEY}) ?({_WEIGHT})( .*)?|({_WEIGHT}) ?({_SURVEY})( .*)?"
    r"|pw|w fstuwt|wtssall|pondera\w*|.*权重.*",
    "weight": rf"({_WEIGHT})( \d+)?",
    "year": r"((survey|fiscal|calendar) )?(year|yr|jahr|année|año|年份?)",
    "code": rf"(.* )?({_CODED})( \d+)?",
    "text": r"(.* )?(comments?|notes?|remarks?|feedback|e ?mail|address|(tele)?phone|name|surname"
    r"|specify|text|备注|姓名)( .*)?",
    "ending": r".*(id|code|nr|no|num|number)",  # as in distid, but also in paid
}


@functools.lru_cache(maxsize=4096)
def name_hint(name: str) -> Hint:
    """What a name suggests, however it is spelt.

    >>> [name_hint(name) for name in ["schoolid1", "FinalWgt", "Weight (kg)", "lipid"]]
    ['id', 'survey weight', '', 'ending']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name[:100])
    words = " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
    return next((hint for hint, pattern in _HINTS.items() if re.fullmatch(pattern, words)), "")
