"""Carries plans out and follows each move to its end. It is handed its API and its clock."""
