"""Layouts: what the tables, records or graphs of one program or collection mean. Each is one file, listed here."""

from careb.logs.layouts import convokit, edge_list, gexf, graphml, konect, moltbook, oasis, reddit

TABLE_LAYOUTS = (konect.tables, edge_list.tables, oasis.tables, convokit.tables, reddit.tables)
"""Each takes a table and gives the tables that it holds, or None if the table is not of its layout."""
RECORD_LAYOUTS = (moltbook.rows, convokit.rows, reddit.rows)
"""Likewise for a JSON object that is more than one flat row."""
GRAPH_LAYOUTS = {"graphml": graphml.graph, "gexf": gexf.graph}
"""By the root element of an XML file."""
