// The Audit Card: the verdict, each condition behind it, and what was not audited and why.

const AUDIT_VERDICTS = {
  robust: "The claim holds.",
  "scope-limited": "The claim holds, but not in every context that was tried.",
  "implementation-sensitive": "The claim depends on a choice that should not matter.",
  "not-supported": "The claim does not hold even with nothing changed.",
  inconclusive: "This audit neither confirms the claim nor refutes it.",
};

const STATUSES = {
  preserved: "The whole interval meets the criterion.",
  broken: "None of the interval meets the criterion, even when widened for the number of conditions.",
  undecided: "The interval straddles the criterion, or too many values are missing.",
};

function verdictCard(study) {
  const { verdict, reason, claim, criterion, role, scope } = study.card;
  const [metric] = study.metrics;
  const registered = study.tables.find(({ name }) => name === "card").rows.find(([key]) => key === "registered")[1];
  const facts = { claim, "holds if": criterion, [metric]: meaningOf(study, metric), role, scope, registered };
  return card("Audit Card", null,
    h(`div.verdict.${TONES[verdict] ?? "neutral"}`, null, h("strong", null, verdict),
      h("p", null, own(AUDIT_VERDICTS, verdict), " ", reason)),
    fields(Object.fromEntries(Object.entries(facts).filter(([, text]) => text))), note(study.claims.card));
}

function conditionsCard(study) {
  const [metric] = study.metrics;
  // A treatment's effect rests on two arms, so it leads to their pairs.
  const behind = (name) => (study.effects ? { view: "condition", condition: name } : { view: "runs", arm: name, metric });
  const estimate = (found, signed) => found && [number(found.mean, signed), " ", h("span.note", null, span(found, signed))];
  const rows = study.card.conditions.map((row) => [row.estimate ? link(behind(row.name), row.name) : row.name,
    own(study.dimensions, row.dimension), row.relevant !== null && show(row.relevant),
    estimate(row.estimate, Boolean(study.effects)), estimate(row.change, true), row.estimate && pairCount(row.estimate),
    [row.estimate ? verdictOf(study, row.status) : toned(row.status), row.estimate ? reasonOf(row) : h("div.note", null, own(study.notAudited.conditions, row.name))]]);
  return card("Conditions", null,
    findings(["condition", "dimension", "relevant", `${study.effects ? "effect on " : ""}${metric}, cautious 95%`, "change from baseline", "seeds", "status"], [{ rows }], [3, 4, 5]),
    glossary({
      cautious: "The interval is widened for skew and for what so few seeds could miss. That of a contrast between the same arms is not, and so is narrower.",
      relevant: "Yes if the change alters the claim's context, so that another result would narrow the claim. No if it should change nothing, so that another result would discredit it.",
      ...STATUSES,
    }));
}

function notAuditedCard(study) {
  const reasons = grouped(Object.entries(study.notAudited.dimensions), ([, why]) => why);
  return reasons.length > 0 && card("Not audited", h("span.note", null, "The verdict says nothing of these dimensions"),
    fields(Object.fromEntries(reasons.map((same) => [same[0][1], same.map(([dimension]) => dimension).join(", ")]))));
}

function amplificationCard(study) {
  const rows = study.card.amplification.filter(({ round }) => round === null)
    .map((row) => [row.name, ...sideBySide(row.s_llm, row.s_fixed), span(row), h("b", null, number(row.a, true))]);
  return rows.length > 0 && card("Amplification", null,
    findings(["condition", "with each other", "with fixed partners", "95% interval", "amplification"], [{ rows }], [1, 2, 3, 4]),
    note("Sizes of the change from the baseline. Above zero, the agents magnify it in one another."));
}

const auditCards = (study) => [verdictCard(study), conditionsCard(study), notAuditedCard(study), amplificationCard(study)];
