"""The likelihood of one candidate's effect, which the search for signals is built on."""
