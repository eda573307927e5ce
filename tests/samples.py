"""One invented note in each format that clinical and legal tools write."""

import csv
import io
import json

# The emoji and the accent make code points, UTF-16 units and bytes all differ.
TEXT = "😀 Zoë Secret left Köln"
SPANS = [(2, 12, "PER"), (18, 22, "LOC")]
ENTITIES = [(TEXT[start:end], label) for start, end, label in SPANS]
WORDS, TAGS = TEXT.split(), ["O", "B-PER", "I-PER", "O", "B-LOC"]
NER = "de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity"


def each(template, shift=0):
    return "".join(
        template.format(
            n=n, start=a + shift, end=b + shift, length=b - a, text=TEXT[a:b], label=label
        )
        for n, (a, b, label) in enumerate(SPANS, start=5)
    )


def table(*rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def xmi(more=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<xmi:XMI xmlns:xmi="http://www.omg.org/XMI" '
        'xmlns:cas="http:///uima/cas.ecore" xmlns:c="http:///custom.ecore" xmi:version="2.0">\n'
        + each('<c:Phi xmi:id="{n}" sofa="1" begin="{start}" end="{end}" kind="{label}"/>\n', 1)
        + f'{more}<cas:Sofa xmi:id="1" sofaNum="1" sofaID="_InitialView" sofaString="{TEXT}"/>\n'
        f'<cas:View sofa="1" members="5 6{" 7" * bool(more)}"/>\n</xmi:XMI>\n'
    )


def cas_json():
    feature = {"%NAME": "kind", "%RANGE": "uima.cas.String"}
    kind = {"%NAME": "custom.Phi", "%SUPER_TYPE": "uima.tcas.Annotation", "kind": feature}
    sofa = {"%ID": 1, "%TYPE": "uima.cas.Sofa", "sofaNum": 1, "sofaID": "_InitialView"}
    spans = [
        {"%ID": n, "%TYPE": "custom.Phi", "@sofa": 1, "begin": a + 1, "end": b + 1, "kind": label}
        for n, (a, b, label) in enumerate(SPANS, start=5)
    ]
    return {
        "%TYPES": {"custom.Phi": kind},
        "%FEATURE_STRUCTURES": [sofa | {"sofaString": TEXT}, *spans],
        "%VIEWS": {"_InitialView": {"%SOFA": 1, "%MEMBERS": [5, 6]}},
    }


def bioc_json():
    marks = [
        {"infons": {"type": c}, "text": TEXT[a:b], "locations": [{"offset": a, "length": b - a}]}
        for a, b, c in SPANS
    ]
    return {"documents": [{"passages": [{"offset": 0, "text": TEXT, "annotations": marks}]}]}


def tab(**annotators):
    def mentions(spans):
        keys = "start_offset", "end_offset", "entity_type", "span_text", "identifier_type"
        kinds = {"PER": "DIRECT", "LOC": "NO_MASK"}
        rows = ((a, b, c, TEXT[a:b], kinds[c]) for a, b, c in spans)
        return {"entity_mentions": [dict(zip(keys, row, strict=True)) for row in rows]}

    work = {name: mentions(spans) for name, spans in annotators.items()}
    return json.dumps([{"doc_id": "d", "text": TEXT, "annotations": work}], indent=1)


REGIONS = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [c]} for a, b, c in SPANS]
# By file name: the name that --format takes, and the content.
SAMPLES = {
    "i2b2.xml": (
        "i2b2",
        f'<?xml version="1.0"?>\n<deIdi2b2>\n<TEXT><![CDATA[{TEXT}]]></TEXT>\n<TAGS>\n'
        + each('<X id="P{n}" start="{start}" end="{end}" text="{text}" TYPE="{label}"/>\n')
        + "</TAGS>\n</deIdi2b2>\n",
    ),
    "i2b2-2006.xml": (
        "i2b2",
        '<ROOT>\n<RECORD ID="1">\n<TEXT>😀 <PHI TYPE="PER">Zoë Secret</PHI> left '
        '<PHI TYPE="LOC">Köln</PHI></TEXT>\n</RECORD>\n</ROOT>\n',
    ),
    "cas.xmi": ("uima", xmi()),
    "cas.json": ("uima", json.dumps(cas_json(), indent=1)),
    "webanno.tsv": (
        "webanno",
        f"#FORMAT=WebAnno TSV 3.3\n#T_SP={NER}|identifier|value\n\n\n#Text={TEXT}\n"
        "1-1\t0-2\t😀\t_\t_\t\n1-2\t3-6\tZoë\t*[1]\tPER[1]\t\n1-3\t7-13\tSecret\t*[1]\tPER[1]\t\n"
        "1-4\t14-18\tleft\t_\t_\t\n1-5\t19-23\tKöln\tQ365\tLOC\t\n",
    ),
    "bioc.xml": (
        "bioc",
        '<?xml version="1.0"?>\n<!DOCTYPE collection SYSTEM "BioC.dtd">\n<collection>\n'
        f"<document><id>1</id>\n<passage><offset>0</offset><text>{TEXT}</text>\n"
        + each(
            '<annotation id="{n}"><infon key="type">{label}</infon><location offset="{start}" '
            'length="{length}"/><text>{text}</text></annotation>\n'
        )
        + "</passage></document></collection>\n",
    ),
    "bioc.json": ("bioc", json.dumps(bioc_json(), indent=1)),
    "pubtator.txt": (
        "pubtator",
        f"7|t|{TEXT}\n7|a|\n" + each("7\t{start}\t{end}\t{text}\t{label}\n") + "7\tCID\tD1\tD2\n",
    ),
    "tab.json": ("tab", tab(first=SPANS)),
    "label-studio.csv": (
        "label-studio",
        table(["annotation_id", "annotator", "phi", "text"], [1, 1, json.dumps(REGIONS), TEXT]),
    ),
    "spans.csv": ("csv", table(["text", "entities"], [TEXT, SPANS])),
    "sentences.csv": ("csv", table(["sentence", "tags"], [TEXT, " ".join(TAGS)])),
    "pandas.csv": ("csv", table(["", "tokens", "ner_tags"], [0, WORDS, TAGS])),
    "numpy.csv": (
        "csv",
        table(["tokens", "ner_tags"], [str(x).replace(",", "") for x in (WORDS, TAGS)]),
    ),
    "bare.conll": (
        "columns",
        "".join(f"{w} {t[2:] or t}\n" for w, t in zip(WORDS, TAGS, strict=True)),
    ),
}
