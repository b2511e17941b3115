"""Gates that convert classifier scores and signal statistics to findings."""
