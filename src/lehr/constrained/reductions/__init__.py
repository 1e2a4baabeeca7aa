"""Presolve: reductions that rewrite a draft of a model, a module for each kind."""
