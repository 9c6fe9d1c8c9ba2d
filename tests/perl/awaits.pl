#!/usr/bin/env perl
# Calls an async sub three times. Each call waits twice, and is resumed from within another sub.
use v5.26;
use warnings;

use Future;
use Future::AsyncAwait;

my @waiting;

sub leaf   { return 1 }
sub later  { push @waiting, Future->new; return $waiting[-1] }
sub resume { return ( shift @waiting )->done(1) }

async sub order {
    my $total = leaf();
    for my $round ( 1, 2 ) {
        $total += leaf() + await later();
    }
    return $total;
}

my @orders = map { order() } 1 .. 3;
resume() while @waiting;
say join q{ }, map { $_->get } @orders;
