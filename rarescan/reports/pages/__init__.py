"""report.html: a run's or a study's results as one page that needs no network and no scripts."""
