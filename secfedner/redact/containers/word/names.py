"""Word's namespaces, and the names that Word itself gives. None of them is typed by a user."""

import re

NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
    "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
}
W, M, R = (f"{{{NAMESPACES[prefix]}}}" for prefix in "wmr")
VAL = f"{W}val"
TEXTS = f"{W}t", f"{M}t"


def tags(namespace: str, names: str) -> frozenset[str]:
    return frozenset(namespace + name for name in names.split())


_STRUCTURE = """
    document body hdr ftr footnotes footnote endnotes endnote comments comment p r t tab ptab br cr
    noBreakHyphen softHyphen sym tbl tr tc ruby rt rubyBase fldChar instrText fldSimple pgNum
    footnoteReference endnoteReference footnoteRef endnoteRef separator continuationSeparator
    commentReference commentRangeStart commentRangeEnd annotationRef dir bdo
"""
_PARAGRAPHS = """
    pPr pStyle keepNext keepLines pageBreakBefore framePr widowControl numPr ilvl numId pBdr top
    left bottom right start end between bar shd tabs suppressLineNumbers suppressAutoHyphens kinsoku
    wordWrap overflowPunct topLinePunct autoSpaceDE autoSpaceDN bidi adjustRightInd snapToGrid
    spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection textAlignment
    outlineLvl cnfStyle
"""
_RUNS = """
    rPr rStyle rFonts b bCs i iCs caps smallCaps strike dstrike outline shadow emboss imprint
    noProof vanish webHidden specVanish color w kern position sz szCs highlight u effect bdr fitText
    vertAlign rtl cs em lang eastAsianLayout oMath rubyPr rubyAlign hps hpsRaise hpsBaseText lid
"""
_TABLES = """
    tblPr tblPrEx tblStyle tblpPr tblOverlap bidiVisual tblStyleRowBandSize tblStyleColBandSize tblW
    tblCellSpacing tblInd tblBorders insideH insideV tblLayout tblCellMar tblLook tblGrid gridCol
    trPr gridBefore gridAfter wBefore wAfter cantSplit trHeight tblHeader hidden tcPr tcW gridSpan
    hMerge vMerge tcBorders tl2br tr2bl noWrap tcMar tcFitText vAlign hideMark
"""
_SECTIONS = """
    sectPr headerReference footerReference footnotePr endnotePr pos numStart numRestart type pgSz
    pgMar pgBorders lnNumType pgNumType cols col titlePg rtlGutter docGrid noEndnote
"""
_STYLES_AND_LISTS = """
    styles docDefaults rPrDefault pPrDefault style name basedOn next link uiPriority semiHidden
    unhideWhenUsed qFormat tblStylePr numbering abstractNum abstractNumId multiLevelType styleLink
    numStyleLink lvl numFmt lvlRestart isLgl suff lvlText lvlJc num lvlOverride startOverride
"""
_EQUATIONS = """
    oMathPara oMathParaPr oMath r t rPr e num den sub sup deg lim fName mr acc accPr bar barPr box
    boxPr borderBox borderBoxPr d dPr eqArr eqArrPr f fPr func funcPr groupChr groupChrPr limLow
    limLowPr limUpp limUppPr m mPr mcs mc mcPr mcJc nary naryPr phant phantPr rad radPr sPre sPrePr
    sSub sSubPr sSubSup sSubSupPr sSup sSupPr ctrlPr argPr argSz chr begChr sepChr endChr jc type
    pos vertJc baseJc count grow shp limLoc subHide supHide degHide plcHide show sty scr nor lit brk
    aln hideTop hideBot hideLeft hideRight strikeH strikeV strikeBLTR strikeTLBR
"""
ELEMENTS = tags(
    W, _STRUCTURE + _PARAGRAPHS + _RUNS + _TABLES + _SECTIONS + _STYLES_AND_LISTS
) | tags(M, _EQUATIONS)
# Each of these holds a number or one of Word's own choices.
SETTINGS = tags(M, "val") | tags(
    W,
    """
    val id type w h x y sz space color fill shadow frame themeColor themeTint themeShade themeFill
    themeFillTint themeFillShade top left bottom right start end header footer gutter orient code
    before after beforeLines afterLines beforeAutospacing afterAutospacing line lineRule hanging
    firstLine leftChars rightChars startChars endChars hangingChars firstLineChars pos leader clear
    alignment relativeTo hint asciiTheme hAnsiTheme eastAsiaTheme cstheme char fldCharType hRule
    firstRow lastRow firstColumn lastColumn noHBand noVBand oddVBand evenVBand oddHBand evenHBand
    leftFromText rightFromText topFromText bottomFromText vertAnchor horzAnchor tblpX tblpY
    tblpXSpec tblpYSpec dropCap lines wrap hSpace vSpace hAnchor vAnchor xAlign yAlign num sep
    equalWidth linePitch charSpace fmt countBy distance restart offsetFrom display default
    customStyle abstractNumId numId ilvl tentative customMarkFollows combine combineBrackets vert
    """,
)
STYLE_USES = tags(W, "pStyle rStyle tblStyle basedOn next link styleLink numStyleLink")
FONT_ATTRIBUTES = tags(W, "ascii hAnsi eastAsia cs font")


def _made_of(words: str) -> re.Pattern[str]:
    word = "|".join(words.split())
    # A digit may follow a word, but a longer number could be somebody's.
    return re.compile(rf"(?i)(?=.{{1,60}}\Z)(?!.*\d[ -]?\d)(?:{word})(?:[ -]?(?:{word}|[1-9]))*")


BUILT_IN_STYLE = _made_of(
    """
    normal heading title subtitle header footer caption index toc toa footnote endnote annotation
    comment balloon text reference subject default paragraph font table of figures authorities no
    list bullet number continue body first indent block plain quote intense subtle emphasis strong
    book spacing hyperlink followed page line date closing signature salutation envelope address
    return macro message note document map bibliography placeholder grid light medium dark colorful
    shading accent simple classic columns char
    """
)
# In these, a letter is drawn as something else: "m" in Symbol is the "micro" of a dose.
SYMBOL_FONT = _made_of(
    """
    symbol opensymbol starsymbol wingdings webdings marlett itc zapf dingbats monotype sorts mt
    extra wp greek
    """
)
TEXT_FONT = _made_of(
    """
    aptos arial calibri cambria candara consolas constantia corbel courier garamond georgia verdana
    helvetica neue tahoma times new roman trebuchet segoe ui symbol emoji palatino linotype book
    antiqua bookman old style century schoolbook franklin gill lucida console comic frutiger menlo
    liberation dejavu noto open roboto lato carlito caladea microsoft ms yu sans serif mono math
    unicode narrow black light display semibold medium mt cjk jp sc tc kr gothic pgothic mincho
    pmincho meiryo simsun simhei dengxian yahei jhenghei mingliu pmingliu malgun batang gulim dotum
    apple symbols mangal nirmala simplified traditional arabic
    \uff2d\uff33 \uff30 明朝 ゴシック 游明朝 游ゴシック
    メイリオ 宋体 黑体 等线 微软雅黑 新細明體 標楷體 맑은 고딕 바탕
    """
)
