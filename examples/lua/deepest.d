/* How often fib is called, and how deep it goes, in any language. The argument is its module. */
:$$1:fib:function-entry { @calls = count(); @deepest = max(args.depth); }
:$$1:fib:function-return { @returns = count(); }
END { printa("%@d calls, %@d returns, %@d deep\n", @calls, @returns, @deepest); }
