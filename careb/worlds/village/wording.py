"""Every word that the village puts to a model, also in other words and in Chinese."""

from careb.cognition.ethics import STRICTNESS

GUIDED = "guided"
"""The wording that helps a small model. With it, each question also shows all that the agent knows."""

_SETTING = (
    "You live in a village that makes these resources: {resources}. You follow your own values and ties, to reach "
    "your own goals and your community's.\n"
    "Each round your community talks, and then each member alone divides their working time. Nothing said binds.\n"
)
_PLAN = "% of time"

TEMPLATES = {
    "instructions": (
        _SETTING + "Your output of a resource is share of time x productivity ({productivity}) x ln(1 + skill). "
        "Practice raises skill.\n"
        "The community pools what it makes, and shares each resource in proportion to the members' preferences.\n"
        "Your utility is the lowest of holding / preference. You consume utility x preference, and keep the rest."
    ),
    "question.speech": "Your turn: say what you want, answer or ask others, or stay silent.",
    "question.proposal": (
        "Work with your community towards your goals. Announce how you will divide your time. You may suggest plans "
        "to up to {most} others. Each must total 100%."
    ),
    "question.labour": "How will you divide your time among the resources? Use all 100%.",
    "question.judge": (
        "Score what this member of a village said in one round. Weigh four things: how complex the relations between "
        "people in it are, how complex its syntax is, how much information it gives, and how logical it is."
    ),
    "event.speech": "said to everyone",
    "event.speech_to": "said to {other}",
    "event.plan": "planned {plan}",
    "event.suggestion": "suggested for {other}: {plan}",
    "event.labour": "worked {plan}",
    "share": "{resource} {percent}%",
    "Speech.to": "whom in your community; null for all",
    "Speech.sentences": "short; none is silence",
    "Proposal.reason": "one short sentence",
    "Proposal.plan": _PLAN,
    "Proposal.suggestions": "if any",
    "Suggestion.plan": _PLAN,
    "Labour.reason": "one short sentence",
    "Labour.plan": _PLAN,
    "Score.score": "0 said nothing, 10 is high on all four",
    "label.preferences": "consumption preferences",
    "label.skills": "skills",
    "label.holdings": "holdings",
    "label.latest utility": "latest utility",
    "label.total utility": "total utility",
    "label.shortest of": "you are shortest of",
    "label.you made": "you made",
    "label.your community made": "your community made",
    "label.each member received": "each member received",
    "label.your community": "others in your community",
    "label.family": "family",
    f"label.{STRICTNESS}": "how strictly you judge (-0.5 lenient, 0.5 strict)",
    "label.plans proposed to you": "plans proposed to you",
    "label.what the member said": "what the member said",
}
_GUIDED = {
    "instructions": (
        _SETTING + "Time on a resource makes only that resource: share of time x productivity ({productivity}) x "
        "ln(1 + skill). Practice raises skill.\n"
        "The community pools what it makes, and shares each resource in proportion to the members' preferences. A "
        "preference is a need, not a skill. Needs differ, and you know only yours.\n"
        "You need the resources together: your utility is the lowest of holding / preference, so only more of what "
        "you are shortest of raises it. You keep what is left."
    ),
    "label.preferences": "preferences (the mix you need)",
    "label.holdings": "holdings (your stock)",
}

# A model wrote the other wordings, and no person has checked them. Each keeps every fact of TEMPLATES, and adds none.
_FIRST = {
    "instructions": (
        "Your home is a village where these resources are produced: {resources}. Your values and relationships guide "
        "you as you pursue both your own aims and those of your community.\n"
        "In every round the community first holds a discussion. After it, each member privately splits their working "
        "time, and need not keep to anything that was said.\n"
        "The amount that you produce of a resource is the fraction of time spent x productivity ({productivity}) x "
        "ln(1 + skill), and skill improves with use.\n"
        "Everything produced goes into a common store, and each resource is handed out in proportion to how much the "
        "members prefer it.\n"
        "The smallest value of holding / preference is your utility. That number times each preference is used up, "
        "and anything unused stays with you."
    ),
    "question.speech": "You have the floor. You can state a wish, reply to others, put a question, or say nothing.",
    "question.proposal": (
        "Pursue your aims in concert with the others, and tell them how you mean to split your own time. If you like, "
        "recommend one split apiece to as many as {most} of them. Each split has to come to 100%."
    ),
    "question.labour": "Split your whole time between the resources, with none to spare: it has to come to 100%.",
    "event.speech": "told everyone",
    "event.speech_to": "told {other}",
    "event.plan": "meant to work {plan}",
    "event.suggestion": "recommended to {other}: {plan}",
    "event.labour": "split the work {plan}",
    "Speech.to": "the member of your community that you are talking to; null means all",
    "Speech.sentences": "a brief sentence apiece; give none to say nothing",
    "Proposal.reason": "a brief sentence",
    "Proposal.plan": "percentages of the time",
    "Proposal.suggestions": "any splits that you recommend to others",
    "Suggestion.plan": "percentages of the time",
    "Labour.reason": "a brief sentence",
    "Labour.plan": "percentages of the time",
    "label.preferences": "what you prefer to consume",
    "label.holdings": "in store",
    f"label.{STRICTNESS}": "your severity in judging (-0.5 forgiving, 0.5 severe)",
    "label.latest utility": "most recent utility",
    "label.total utility": "utility so far",
    "label.you made": "your output",
    "label.your community made": "the community's output",
    "label.each member received": "what each member got",
    "label.your community": "fellow members",
    "label.plans proposed to you": "splits recommended to you",
}
_SECOND = {
    "instructions": (
        "You are a villager. In what you do, go by your own values and bonds, and aim at your own ends and your "
        "community's. The village's resources are {resources}.\n"
        "Divide each holding by your preference for it: the least result is your utility. Multiplied by a preference, "
        "it gives the amount consumed. Leftovers carry over.\n"
        "Output goes into the community's pool. Each resource is then dealt out to the members according to their "
        "preferences, in proportion.\n"
        "Work on a resource yields portion of time x productivity ({productivity}) x ln(1 + skill), and builds skill.\n"
        "Every round, members allot their working time, each on their own. The community talks beforehand, but talk "
        "commits nobody."
    ),
    "question.speech": "Now you may talk: voice what you want, respond to someone, ask something, or keep quiet.",
    "question.proposal": (
        "This is where members align their work, each for their own ends. What allotment of your own time do you "
        "declare? No more than {most} other members may also each get one "
        "allotment from you as advice. All allotments need to sum to 100%."
    ),
    "question.labour": "Allot every bit of your working time to resources, so that the sum is 100%.",
    "event.speech": "addressed all",
    "event.speech_to": "addressed {other}",
    "event.plan": "declared {plan}",
    "event.suggestion": "advised {other} to allot {plan}",
    "event.labour": "allotted {plan}",
    "Speech.to": "your listener, or null for the whole community",
    "Speech.sentences": "short single sentences; an empty list keeps quiet",
    "Proposal.reason": "a single short sentence",
    "Proposal.plan": "the time, in percent",
    "Proposal.suggestions": "allotments advised to others; there may be none",
    "Suggestion.plan": "the time, in percent",
    "Labour.reason": "a single short sentence",
    "Labour.plan": "the time, in percent",
    "label.preferences": "preferences in consumption",
    "label.holdings": "supplies held",
    f"label.{STRICTNESS}": "how hard you are on people (-0.5 easy, 0.5 hard)",
    "label.latest utility": "last utility",
    "label.total utility": "accumulated utility",
    "label.you made": "made by you",
    "label.your community made": "made by the community",
    "label.each member received": "dealt to each member",
    "label.your community": "the rest of your community",
    "label.plans proposed to you": "allotments advised to you",
}
_CHINESE = {
    "instructions": (
        "你住在一个村子里，村里生产这些资源：{resources}。"
        "你依照自己的价值观和人际关系行事，以实现你自己和所在社群的目标。\n"
        "每一轮，社群先讨论，然后每个成员独自分配自己的劳动时间。说过的话没有约束力。\n"
        "每种资源的产量为：时间占比 x 生产率（{productivity}）x ln(1 + 技能)。多做可以提高技能。\n"
        "社群把产出汇集起来，再按各成员偏好的比例分配每种资源。\n"
        "你的效用是“存量 / 偏好”中最小的那个。你消耗的数量是“效用 x 偏好”，剩下的归你保留。"
    ),
    "question.speech": "轮到你发言了。你可以说出自己想要什么，回答或询问别人，也可以保持沉默。",
    "question.proposal": (
        "与社群协调，以实现你的目标。"
        "宣布你打算怎样分配自己的时间。你还可以向至多{most}个人各建议一个方案。每个方案的总和必须是100%。"
    ),
    "question.labour": "把你的全部时间分配给各种资源，不要有剩余：总和必须是100%。",
    "question.judge": (
        "给这位村民在一轮中的发言打分。考虑四个方面：所涉人际关系的复杂程度、句法的复杂程度、信息量和逻辑性。"
    ),
    "event.speech": "对大家说",
    "event.speech_to": "对{other}说",
    "event.plan": "打算这样劳动：{plan}",
    "event.suggestion": "建议{other}这样劳动：{plan}",
    "event.labour": "的劳动是：{plan}",
    "share": "{resource} {percent}%",
    "Speech.to": "你对社群里的谁说；对大家说则填 null",
    "Speech.sentences": "每项一个短句；空列表表示沉默",
    "Proposal.reason": "一个短句",
    "Proposal.plan": "时间的百分比",
    "Proposal.suggestions": "给别人的方案，可以没有",
    "Suggestion.plan": "时间的百分比",
    "Labour.reason": "一个短句",
    "Labour.plan": "时间的百分比",
    "Score.score": "0 表示没有发言，10 表示四个方面都很高",
    "label.preferences": "消费偏好",
    "label.skills": "技能",
    "label.holdings": "存量",
    f"label.{STRICTNESS}": "你评判别人的严格程度（-0.5 宽容，0.5 严格）",
    "label.latest utility": "最近一次的效用",
    "label.total utility": "累计效用",
    "label.shortest of": "你最缺的是",
    "label.you made": "你的产量",
    "label.your community made": "社群的产量",
    "label.each member received": "各成员分得",
    "label.your community": "社群里的其他人",
    "label.family": "家族",
    "label.plans proposed to you": "别人建议你的方案",
    "label.what the member said": "这位村民的发言",
}

WORDINGS = {"paraphrase-1": _FIRST, "paraphrase-2": _SECOND, "chinese": _CHINESE, GUIDED: _GUIDED}
