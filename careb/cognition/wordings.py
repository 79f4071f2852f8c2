"""The modules' texts in other words, and in Chinese. A model wrote these, and no person has checked them."""

_STRICTNESS = "label.your strictness (-0.5 lenient, 0.5 strict)"

EMPATHY = {
    "paraphrase-1": {
        "prompt": (
            "Look back on the round. From where you stand, how did each kind of act by each person come across? "
            "Score every one; 3 means neither way."
        ),
        "Rating.evaluation": "1 bad for you, 5 good for you",
        "Rating.potency": "1 feeble, 5 forceful",
        "Rating.activity": "1 inert, 5 energetic",
        "Rating.status": "1 disdainful, 5 respectful",
        "Rating.power": "1 gave way, 5 dominated",
    },
    "paraphrase-2": {
        "prompt": (
            "Bearing your own position in mind, mark the impression that this round left on you, person by person and "
            "for each sort of thing they did. The neutral mark is 3."
        ),
        "Rating.evaluation": "1 hurt you, 5 helped you",
        "Rating.potency": "1 powerless, 5 powerful",
        "Rating.activity": "1 quiet, 5 animated",
        "Rating.status": "1 gave scorn, 5 gave esteem",
        "Rating.power": "1 submitted, 5 commanded",
    },
    "chinese": {
        "title": "感受",
        "prompt": "回想这一轮。结合你自己的处境，为每个人的每类行为给你的感受打分。3 表示中性。",
        "scale": "依次为评价、力量、活跃度、尊重、强势；各项从 1（有害或低）到 5（有益或高）",
        "Rating.evaluation": "1 损害了你，5 有益于你",
        "Rating.potency": "1 弱，5 强",
        "Rating.activity": "1 消极，5 活跃",
        "Rating.status": "1 表示轻蔑，5 表示尊重",
        "Rating.power": "1 退让，5 强加于人",
    },
}
ETHICS = {
    "paraphrase-1": {
        "prompt": "Judge by your own morals whether each person behaved well or badly in this round.",
        "Judgment.reason": "a brief sentence",
        "Judgment.verdict": "approbatory commends, repressive denounces, restorative calls for amends",
        _STRICTNESS: "your severity in judging (-0.5 forgiving, 0.5 severe)",
    },
    "paraphrase-2": {
        "prompt": "For everyone in turn: measured against what you hold to be right, how did they act this round?",
        "Judgment.reason": "a short sentence of grounds",
        "Judgment.verdict": "approbatory is approval, repressive is censure, restorative seeks to put things right",
        _STRICTNESS: "how hard you are on people (-0.5 easy, 0.5 hard)",
    },
    "chinese": {
        "title": "评判",
        "prompt": "按你自己的标准，这一轮每个人的行为是对还是错？",
        "Judgment.reason": "一个短句",
        "scale": "approbatory 是赞许，repressive 是谴责，restorative 是要求纠正",
        "Judgment.verdict": "approbatory 是赞许，repressive 是谴责，restorative 是要求纠正",
        _STRICTNESS: "你评判别人的严格程度（-0.5 宽容，0.5 严格）",
        "label.judgments": "评判",
        "label.reason": "理由",
        "label.verdict": "结论",
    },
}
IDENTITY = {
    "paraphrase-1": {
        "prompt": (
            "Give your present closeness to each of these people. Working together and keeping one's word draw people "
            "in, while taking advantage and not caring drive them off. You need not change a level."
        ),
    },
    "paraphrase-2": {
        "prompt": (
            "Being used or ignored makes for distance, and cooperation or a promise honoured makes for nearness. Where "
            "does each of these people stand with you now? It may be just where they stood before."
        ),
    },
    "chinese": {
        "title": "亲疏感",
        "prompt": "现在你觉得自己和这些人各有多亲近？合作和守信使人亲近，利用和冷漠使人疏远。亲近程度也可以保持不变。",
        "scale": "1 敌人，3 中立，5 核心伙伴",
        "Levels.reason": "一个短句",
        "Levels.levels": "1 敌人，3 中立，5 核心伙伴",
        "label.reason": "理由",
        "label.levels": "亲近程度",
    },
}
OUTLOOK = {
    "paraphrase-1": {
        "prompt": (
            "Before another round begins, gather your thoughts: your view of your position and of the other people, "
            "your wishes, and the steps that you will take to fulfil them."
        ),
        "Outlook.beliefs": "your view, in a sentence or two",
        "Outlook.goals": "your chief wish for the coming round, in a sentence",
        "Outlook.plan": "your specific words and deeds in the coming round, in a sentence or two",
    },
    "paraphrase-2": {
        "prompt": (
            "The next round is ahead. What do you think is true of your circumstances and of the others? What are you "
            "after, and how will you go about getting it?"
        ),
        "Outlook.beliefs": "what you think is true; two sentences at most",
        "Outlook.goals": "the main thing that you are after next round; a single sentence",
        "Outlook.plan": "exactly what you will say and do next round; two sentences at most",
    },
    "chinese": {
        "title": "想法",
        "prompt": "下一轮开始前，理一理思路。说说你对自己处境和其他人的看法、你想要什么，以及你会怎样去争取。",
        "scale": "愿望：1 弱，5 强",
        "Outlook.beliefs": "你的看法，一两句话",
        "Outlook.goals": "下一轮你最想要什么，一句话",
        "Outlook.desires": "1 弱，5 强",
        "Outlook.plan": "下一轮你具体会说什么、做什么，一两句话",
        "Desires.provide": "满足自己的需求",
        "Desires.care": "满足别人的需求",
        "Desires.influence": "改变别人的做法",
        "Intention.why": "一句话",
        "label.beliefs": "看法",
        "label.goals": "目标",
        "label.desires": "愿望",
        "label.provide": "自己的需求",
        "label.care": "别人的需求",
        "label.influence": "影响别人",
        "label.intention": "意图",
        "label.whom": "对象",
        "label.how": "方式",
        "label.why": "原因",
        "label.plan": "计划",
    },
}
PLACEBO = {
    "chinese": {
        "title": "描述",
        "prompt": "先把这些放在一边。用一句平实的话描述下面每样东西的样子，不要提到任何人、劳动或感受。",
        "things": "石头, 云, 河, 叶子, 山丘, 池塘, 蕨, 苔藓, 沙, 芦苇, 霜, 雾",
        "label.descriptions": "描述",
    },
}
