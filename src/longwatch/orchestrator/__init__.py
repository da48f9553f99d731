"""The long-lived agent in tmux: kept alive, fed from its inbox, and watched."""
