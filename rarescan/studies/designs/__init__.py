"""The designs that `rarescan study` can run, each with its settings, scores and tables."""
