wall-5 /args.state == "waiting"/ { @waiting[$1, kind, ustack(2)] = count(); }
