"""Starting, confining and ending the programs that steps run."""
