// Sphinx's search uses these two in place of its own.

// It ignores numbers, so "Han Eq. 25" becomes the one word "haneq25". The build gives that keyword
// to the pages that the map names for the equation.
var splitQuery = (query) =>
  query
    .replace(
      /\b(?:(han|vk|van kempen)(?: et al\.?)?(?:'s)?,?\s+)?(eq|fig|table)(?:uation|ure|n)?\.?\s*\(?([ab]?\d+)\b/gi,
      (_, paper, kind, number) => (paper ?? "").replace(/van kempen/i, "vk") + kind + number,
    )
    .split(/[^\p{Letter}\p{Number}_]+/u)
    .filter((word) => word);

// Its own scores, but a function's entry comes before any page that mentions the function.
var Scorer = {
  objNameMatch: 200,
  objPartialMatch: 0,
  objPrio: { 0: 3, 1: 3, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
  // Among equals a chapter comes first, and a function comes before a method of the same name.
  score: ([page, name, , description, score]) =>
    score + (page.startsWith("notebooks/") ? 1 : 0) - (description ? name.split(".").length / 10 : 0),
};
