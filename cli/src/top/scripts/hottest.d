profile-211 { @cpu[$1, groupof(task)] = count(); @hottest[$1, ustack(1)] = count(); }
