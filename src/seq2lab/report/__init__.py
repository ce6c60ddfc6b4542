"""Plots and pages, made from plain records."""
