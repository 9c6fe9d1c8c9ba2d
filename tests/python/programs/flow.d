#!/usr/sbin/dtrace -qFZs
function-entry, function-return { trace(copyinstr(arg1)) }
