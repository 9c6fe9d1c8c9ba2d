#!/usr/bin/env perl
# Waits to be attached to, in a system call. It serves a request for each line of the FIFO `requests`.
use v5.26;
use warnings;

sub serve        { return 1 }
sub never_called { return 1 }

STDOUT->autoflush;
if ( @ARGV and my $child = fork ) {
    waitpid $child, 0;
    exit;
}
say "ready $$";
open my $requests, '<', 'requests' or die "cannot read requests: $!\n";
while ( my $request = <$requests> ) {
    serve();
    print "served $request";
}
close $requests;
