// Tables that come as text, and figures: the analysis of a log.

/** Numbers that come as text get the minus sign that all others have. */
const withMinus = (text) => String(text).replace(/(^|[\s[(])-(?=\d)/g, "$1−");

function plainTable({ title, header, rows, right, note: remark }) {
  const cells = rows.map((row) => row.map((cell, i) => (i ? withMinus(cell) : cell)));
  return card(title, null, header.length > 2 ? plainFindings(header, [{ rows: cells }], right) : table(header, cells, right), remark && note(withMinus(remark)));
}

const analysisView = ({ index: { title, documentTitle, document: parts } }) => [
  h("h1", null, documentTitle ?? title),
  parts.map((part) => (part.png ? card(part.title, null, h("img.figure", { src: `data:image/png;base64,${part.png}`, alt: part.title })) : plainTable(part))),
];
