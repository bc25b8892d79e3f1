"""Stop words: terms of a question that do not identify its subject.

IDF cannot detect them, since "how" and "my" are rare in documents. Those of other languages are
listed only if they are not also English words.
"""

from knowledge.text import extract_terms

_STOP_WORD_TEXT = """
a about also am an and any anything are as at be been but by can could d did do does for from get
had has have he hello help her here hey hi his how i if in into is it its just know let like ll m
may me mean might much must my need now of oh ok okay on or our please re s shall she should so
some something t tell than thank thanks that the their them then there these they this those to
us ve want was we well were what when where which who whom whose why will with wonder would yes
you your
wie wo wann warum wer wen wem welche welcher welches welchen welchem ich mein meine kann bitte ist
sind der das ein eine und gibt es
qué cómo cuándo dónde cuál cuáles cuánto quién puedo el la los las de
quel quelle quels quand où pourquoi combien qui je puis est le les
什么 怎么 如何 多少 为什么 哪里 哪个 哪些 请问 谁 吗 呢 的 是 我
"""

STOP_WORDS = frozenset(extract_terms(_STOP_WORD_TEXT))
