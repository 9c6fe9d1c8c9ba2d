python:::audit /args.event == "suite.mark"/ { self->counts = args.arguments[0]; }
python:::function-entry /self->counts/ { @[strjoin(strjoin(args.file, " "), args.qualname)] = count(); }
