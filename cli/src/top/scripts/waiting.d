wall-5 /args.state == "waiting"/ { @waiting[$1, kind, ustack(2)] = count(); }
wall-5 /kind == "thread"/ { @names[$1, groupof(task), name] = count(); }
