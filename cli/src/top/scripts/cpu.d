/* A task in its first second goes by what it was started as, so that those which come and go are one row. */

profile-211 { @cpu[$1, groupof(task)] = count(); }
