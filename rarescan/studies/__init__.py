"""Work on simulated traits, whose causes are known. A scan never imports it."""
