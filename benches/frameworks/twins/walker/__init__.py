"""The DialKG Walker: the paper's model and the default one."""
