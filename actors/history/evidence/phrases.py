"""How people point at things, in English, Spanish, Chinese and Japanese. All match folded text."""

from .patterns import Pattern, either

# Names for attachments

NOUNS = {
    "image": either(
        """images? pictures? pics? photos? photographs? screen_?(?:shot|grab|cap)s? scans? selfies? pngs?
        jpe?gs? imagen imágenes fotos? capturas? pantallazos?""",
        r"""截[图圖屏] [图圖][片像里裡中上\d] 照片 相片 写真
        (?<![^\W张張的些这這那看上下个個和])[图圖](?![书書标標表])
        画像(?=[ぁ-ん]|$) スクショ スクリーンショット""",
    ),
    "chart": either("charts? graphs? diagrams? plots? mockups? gráfic[oa]s?", "[图圖]表 グラフ 図"),
    "audio": either(
        "voice(?:_?(?:message|note|memo|mail)s?)? audios? notas?_de_voz",
        "[语語]音 [录錄録]音 音[频頻声] ボイス",
    ),
    "video": either(
        "videos? vídeos? screencasts? screen_(?:recording|capture)s?",
        "[视視][频頻] [录錄][屏像] 影片 動画 ビデオ",
    ),
    "recording": either("(?<!screen_)recordings? clips? grabación"),
    "pdf": either("pdfs?"),
    "word": either("docx word_(?:doc|document|file)s?", "word.?文[档檔件] ワード(?=[のをフ])"),
    "sheet": either(
        "(?:spread)?sheets? workbooks? excel xlsx? csvs? hojas?_de_cálculo",
        "表格 [报報]表 (?<=[的张張份个個])表(?![现現情达達示]) ^表[里裡中] エクセル シート",
    ),
    "slides": either("decks? slides? presentations? pptx? presentación diapositivas?", "幻[灯燈]片 スライド"),
    "log": either("(?<=the_)logs? log_?files?", "日[志誌] ログ(?![イア])"),
    "file": either(
        "(?<!word_)(?:file|document|doc)s? archivos? documentos? ficheros?",
        "(?<!word)文[件档檔] [档檔]案 [资資]料 ファイル 書類 文書",
    ),
    "attachment": either(
        "attachments? attached (?:(?<=the_)|(?<=my_)|(?<='s_)|(?<=st_))uploads? adjuntos?", "附件 添付"
    ),
}
_SYSTEM_IMAGE = r"""(?:docker|container|base|disk|iso|vm|os|system|boot|oci|brand|public|mental)_images?
    im[aá]gen(?:es)?_(?:de_)?(?:docker|base|marca)"""
_SYSTEM_FILE = "(?:config|configuration|lock|env|hosts|swap|header)_files?"
_SORT = "(?:image|photo|video|audio|file|pdf|excel)"
_PROPERTY = "(?:format|size|type|upload|compression|encoding|storage|hosting|formula|editor|viewer)s?"
FIGURATIVE = either(
    f"""{_SYSTEM_IMAGE} {_SYSTEM_FILE} (?:big|bigger|whole|full|overall|general)_picture helm_charts?
    (?:file|document)_(?:an?|my|our|system|permissions?) (?:video|voice)_(?:calls?|games?|chat|conference)
    (?:cheat|balance)_sheet (?<!the_)(?<!this_)(?<!that_)(?<!'s_){_SORT}_{_PROPERTY}""",
    """[镜鏡]像 配置文件 文件[夹夾系] (?:用[户戶]|客[户戶])画像 [视視][频頻](?:[会會][议議]|通[话話])
    (?<![这這那的张張个個份])(?:[图圖]片|[视視][频頻]|文件|日[志誌])(?:[级級][别別]|句柄|[压壓][缩縮]|[编編][码碼]|存[储儲]|上[传傳])
    設定ファイル 全体像""",
)
# Earlier uses of a noun that lend it another sense for a while. People say "photo" of a picture.
OTHER_SENSES = {
    "image": either(
        rf"{_SYSTEM_IMAGE} (?:the|our)_(?!first|second|third|last|other|same|left|right)[\w.:-]+_images?"
    ),
    "file": either(_SYSTEM_FILE, "配置文件 設定ファイル"),
    "sheet": either("database sql", "[数數][据據][库庫] 索引 字段 查[询詢]"),
}
INDEFINITE = Pattern(
    r"\b(?:an?|some|any|un|una)\s+(?:(?!of |the |this |that |my |at |de |la |el )\w+\s+){0,2}$"
    r"|(?:\binto|\bas|(?:convert|export|save)\b.*\bto) $|成$"
    r"|(?<![第后後那这這哪上])一[张張个個份段](?:(?![这這那])\w){0,5}$"
)
DETERMINED = Pattern(
    r"(?:\b(?:the|this|these|that|those|my|our|la|el|est[ae])|'s) (?:\w+ ){0,2}$|[这這那的].{0,3}$"
)
INSIDE = Pattern("[里裡中上の]")  # after a noun: something is in it
HOW_TO = either(
    "how_(?:do|can|would|should)_(?:i|we|you|one) how_to",
    """(?:怎[么麼]|如何)(?![办辦看样樣回解处處改修弄有没沒会會是不这這那了还還]|\\W|$) 用什[么麼] 推[荐薦]
    方法 やり方""",
)
VERSIONS = either("versions? drafts? revisions? versi[oó]n(?:es)?", "[两兩新旧舊][个個]?版 版本")

# Leaning on what came before

POINTER = either(
    """this(?!_(?:morning|afternoon|evening|week|month|year|weekend)) these those above both
    (?:that|which)_one esto est[oa]s es[oa]s? arriba est[ae](?!_(?:mañana|tarde|noche|semana))""",
    """[这這](?![周週]|[个個]月) 那[个個些张張份条條] 上面 上述 以上 [刚剛][才刚剛发發]
    (?:哪一?|第.|[后後]一)[张張份幅版] 枚目
    これ この それ その あれ あの さっき 先ほど 上の どれ どっち どちら""",
)
PRONOUN = either(
    r"""(?<!time_is_)(?<!day_is_)it(?!_(?:going|takes?)_to|_(?:possible|true))
    they them here which he she ones? else instead again that(?!_\w+[^i\W]s_)
    (?:an?|i|we|to)_(?:reply|respond|response|summary) (?:clause|section|page|slide|row)_\d+
    cuál(?!_es_(?:el|la)_\w+_de) lo""",
    "它 哪[个個家] [里裡]面 其中 再 回[复覆] 摘要",
)
DEFINITE = either(
    r"the(?!_(?:\w+_){1,2}(?:of|in|for|between)_(?!th[ei]))(?!_best) we our ^and (?:el|l[ao]s?)(?!_\w+_de)"
    r" \w+[aei]mos",
    "我[们們] 咱 有[没沒]有(?!好)",
)
PLURAL = either(
    """these those them all both est[oa]s es[oa]s tod[oa]s ambas ambos
    (?:image|picture|pic|photo|screenshot|file|foto)s""",
    "[这這那][些几幾两兩三四] 所有 全部 これら",
)

# Needing nothing that came before

GENERAL = either(
    r"""how_(?:do|can|would|should)_(?:i|you|one) how_to what(?:'s|_is)_an? cómo_(?:se|puedo)
    remind_me_(?:at|to) (?:write|tell|draw|generate|recommend)(?:_me|_us)?_an? define who_(?:is|was|wrote|won)
    what_does_.{1,20}_mean give_me_an?_\w+_for (?:escribe|cuéntame|recomienda)_una?
    (?:who|what)_are_you what_can_you_do what_(?:day|time)_is_it""",
    """(?:怎[么麼]|如何)(?:用|把|才能|[实實][现現]) 什[么麼]是 [写寫画畫讲講]一?[首个個篇] 提醒我 とは
    你是[谁誰] 你[能会會][做干]什[么麼] 好[用吃玩]的
    (?:今天|明天|[周週期].)是?(?:[几幾][号號]|星期[几幾]) 天[气氣気]
    (?:translate|翻[译譯]).?["“「:] ["”」]翻[译譯]
    (?:怎[么麼]|如何)(?![办辦看样樣回解处處改修弄做优優])[一-鿿]{4}""",
)
NAME_OR_NUMBER = Pattern(r"(?<=[a-z,] )[A-Z]\w+|\d+|[A-Za-z]+(?= ?[\u3040-\u9fff])")  # matches unfolded text
GREETING = Pattern(r"^(?:hi|hello|hey|ping|good morning|hola|[你您]好|在[吗嗎]|こんにちは|おはよう)\W*$")
THANKS = Pattern(r"^(?:ok\W*)?(?:thanks|thank you|gracias|[谢謝]{2}|ありがとう\w*)\W*$")

# What the bot is asked to do, which says nothing of the subject

REQUEST = either(
    """please catch_(?:me|us)_up ^(?:write|tell|give|draft|suggest|convert|explain|summari[sz]e|recap|list)
    ^(?:remind|find|translate|recommend|resume)""",
    "[帮幫请請] 什[么麼] 怎[么麼] 如何 多少 [几幾哪谁誰] 一下 ^[写寫] [总總][结結] ください [てか]。?$",
)
TASK = either(
    r"""summar\w+ recap tl;?dr takeaways? gist highlights main key_points thoughts? opinions? ideas?
    feedback advice suggestions? improvements? comments? wrong issues? problems? mistakes? typos? errors?
    (?<!the_)(?:review|check|look|read|list|draft|rate|fix|help|spot|find|show|pick|choose|work|push)
    explain\w* describe translat\w+ transcri\w+ proofread analy[sz]\w+ compare investigate suggest improve
    extract identify interpret calculate agree decide worr\w+ better worse happen\w* stands? quick\w* brief\w*
    step_by_step makes?_sense (?:in|into|to)_(?:english|chinese|spanish|japanese|french|german)
    sent shared posted uploaded earlier latest newest versions? changed two three four five ten
    pages? paragraphs?
    res[uú]m\w+ opin\w+ parece\w* revis\w+ explic\w+ tradu\w+ compar\w+ dice\w* mand[óo] envi[óo] mira\w*
    alguna sugerencias? consejos?""",
    """[总總][结結] 概括 [归歸][纳納] 整理 摘要 [要重][点點] 分析 解[释釋读讀决決] 翻[译譯](?:成.[文语語])?
    [检檢]查 [核校][对對] [对對]比 比[较較] [评評][价價估] [点點][评評] [润潤]色 [优優]化 [识識][别別] 提取
    [转轉成]成?文字 [汇匯][总總] 建[议議] 意[见見] [看想]法 [问問][题題] 原因 意思 回事 情[况況] [内內]容
    最新版?本? [两兩][个個]?版本? [发發]的
    一遍 [看说說给給][看下点點]? [计計]?算 有[没沒]有
    [讲講][讲講解] 解答 思路 主意 アドバイス 要約 翻訳 確認 説明 感想 教え 聞か 思[うい] 送っ 見て""",
)
SOFTENER = Pattern("(?<= )下(?![午周週个個载載单單面雨班])")  # what is left of "核对下" without its verb
TALK = either(
    """discussions? conversations? chat debate catch_(?:me|us)_up (?:i|we)_miss(?:ed)? discussed decided
    agreed (?:we|they|people|everyone)_(?:say|said|decide|agree) conversación discusión quedamos""",
    "[讨討][论論] 聊[了的天] [对對][话話] [说說]的 大家[说說] [错錯][过過] 商量 [后後]定 議論 会話 やり取り",
)
SAID = either("said says? wrote suggested proposed meant? dijo dicho", "[说說] 提[到的] 言っ")
POSTED = either(
    "sent shared posted uploaded did_+(?:i_)?(?:send|share|post|upload) mandó envió subió",
    "[发發传傳拍]的 [发發传傳]了(?=什|啥) 送っ 共有",
)
MINE = either(
    "my mine i_(?:just_)?(?:sen[dt]|shared?|post(?:ed)?|upload(?:ed)?|took) mis? mandé envié",
    "(?<![帮幫给給])我(?:[刚剛]才?|[今昨]天|早上|[上中下]午|之前|上[周週])*[发發传傳拍]?的 私[のが]",
)
COMPARING = either(
    r"compar\w+ versus vs diff differ\w* changed between both against match(?:es)? diferencias? ambos ambas",
    "[对對]比 比[较較] [区區差][别別] [变變]化 改了[什哪啥] 一致 [两兩][个個]?版 違い",
)
OLDER = either("old older original previous anterior", "[旧舊] 原版 上一?版 之前的版 前の版")

# When, and which of several

WHEN = {
    "yesterday": either("yesterday(?:'s)? last_night ayer anoche", "昨[天日晚夜]"),
    "morning": either("morning(?:'s)? (?:esta|la)_mañana", "早上 上午 今早 早晨 今朝 午前"),
    "afternoon": either("afternoon(?:'s)? (?:esta|la)_tarde", "下午 中午 午後"),
    "last_week": either("last_week(?:'s)? semana_pasada", "上[周週] 先週"),
}
CARDINALS = (
    "1 one 一",
    "2 two dos 二 两 兩",
    "3 three tres 三",
    "4 four cuatro 四",
    "5 five cinco 五",
    "6 six seis 六",
    "7 seven 七",
    "8 eight 八",
)
_ONE = "(?:one|pic|picture|photo|image|screenshot)"
_ORDINALS = (
    f"first 1st primer[oa]? (?:top|left|leftmost)_{_ONE}",
    "second 2nd segund[oa]",
    "third 3rd tercer[oa]?",
    "fourth 4th cuart[oa]",
    "fifth 5th quint[oa]",
    "sixth 6th sext[oa]",
    "seventh 7th",
    "eighth 8th",
)
_COUNTERS = "张張个個份幅条條段版家款套"


def _ordinal(ordinals: str, cardinals: str) -> Pattern:
    word = "|".join(name for name in cardinals.split() if name.isascii())
    digit = "".join(name for name in cardinals.split() if len(name) == 1)
    return either(
        rf"""{ordinals}
        \#{digit[0]}
        (?:number|option|image|picture|pic|photo|screenshot|foto|imagen)s?_(?:\d,?_(?:and_|y_)?)*(?:{word})""",
        rf"""(?:第|(?<=第.、))[{digit}](?:[{_COUNTERS}]|(?=[、和,]|$))
        [图圖]片?[{digit}](?![\d下共起样直般些])
        (?<!\d)[{digit}](?:枚|番|つ|個)[目め] {"最初の [头頭]一?[张張]" if "1" in digit else ""}""",
    )


PENULTIMATE = either("second[-_](?:to[-_])?last penultimate penúltim[oa]", "倒[数數]第[二2]")
ORDINALS = {
    -1: either(f"last (?:final|bottom|rightmost)_{_ONE} últim[oa]", f"最[后後][一的那の][{_COUNTERS}]?"),
    0: either("middle del_medio", f"中[间間](?:那[{_COUNTERS}])? 真ん中"),
    **dict(enumerate(map(_ordinal, _ORDINALS, CARDINALS), 1)),
}
SEVERAL = Pattern(rf"(first|last|前|[后後]) ?(two|three|four|[2-4两兩二三四])(?:[{_COUNTERS}]|\W|$)")
# An ordinal before one of these counts something else: pages, days, rows.
NOT_COUNTED = either(
    "(?:first|second|third|fourth|fifth|last)(?:_two|_three)?_(?:page|line|row|column|paragraph|sentence"
    "|person|section|clause|item|step|point|slide|tab|time|day|night|week|month|quarter|year|half|name|floor)s?"
    " (?:at|per|a)_(?:first|second|last)"
)

# Said around an attachment

CORRECTION = either(
    r"""wrong_(?:one|file|pic\w*|photo|image|screenshot|version|doc\w*|attachment) ignore disregard instead
    fixed updated corrected revised (?:new|latest|final|right|correct)_(?:version|one|file) scratch_that
    corregid[oa] actualizad[oa] equivoqué""",
    """[发發传傳][错錯] 不是[这這] [别別]看 [为為][准準] 改[好完过過了] 修[改正订]版 更新了 [新终終]版
    重[发發] 作[废廢] 間違 差し替え""",
)
OPENER = either(
    """anyone anybody someone who(?:'s|ever)? unrelated off.?topic btw by_the_way lunch coffee reminder psa
    brb heading_(?:out|home|off) running_late llego_tarde stand.?up see_you alguien quién comemos café""",
    """[谁誰] 有人 [对對]了 [顺順]便 [午晚][饭飯餐] 外[卖賣] 吃[啥什饭飯] 奶茶 咖啡 快[递遞] 下班 [开開][会會]
    ところで お昼 ランチ""",
)
OPINION = either(
    r"i_think i'd prefer looks? seems? (?:the|that)_\w+_one number_\w+ creo prefiero parece",
    "[觉覺]得 感[觉覺] 建[议議] [那这這][版张張] 第.[张張版] 思[うい] たいです",
)
ADVICE = either(
    "(?:did|have)_you_(?!see|hear|watch)\\w+ ^try you_(?:could|should) could_be probably prueba has_probado",
    "[试試]{2} [试試][过過] 可能是 [应應][该該]是 試し",
)
DELIGHT = either(
    r"""(?:ha){2,} (?:ja){2,} lol lmao cute adorable gorgeous jealous yum congrats aw+ enjoy lovely beautiful
    ^(?:nice|wow|amazing)\W*$ envidia bonit[oa]""",
    "哈哈 笑死 可[爱愛] 好美 漂亮 好香 [羡羨]慕 恭喜 かわいい きれい 😂 🤣 😍",
)
