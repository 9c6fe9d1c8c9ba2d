#!/usr/bin/env -S tracetap -Fx strsize=3 -s
inline int64_t LEAST = 1L << 63; /* 最小 */
go /arg0 != 0/ { trace(substr("é/", LEAST, arg0)); trace(substr("ab", arg0, LEAST)); trace(rindex("a", "", ~LEAST)); }
go { printf("%*.*s %Y %T %c %'#o", arg0, arg0, args.who, LEAST, ~LEAST, arg0, arg0); }
go { @a[arg1] = stddev(arg0); @b = quantize(arg0, arg0); @c = lquantize(arg0, -2147483648, -2147483647); }
go { this->s = strtok(stringof(arg0), "/"); self->a[this->s, arg1] = args[1][0].x; x <<= arg0; x /= arg0; }
END { normalize(@b, LEAST); trunc(@a, LEAST); printa("%@-9x%@d", @b, @c); trace('\xff'); trace($$3); }
