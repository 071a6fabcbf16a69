"""The papers' tables and figures, drawn from results."""
