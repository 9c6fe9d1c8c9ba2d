erlang:::message-sample { @messages[$1, groupof(args.sender), groupof(args.receiver)] = count(); }
