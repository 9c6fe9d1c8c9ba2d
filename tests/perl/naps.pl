#!/usr/bin/env perl
use strict;
use warnings;
use Time::HiRes qw(usleep);

sub inner {
    my ($ms) = @_;
    usleep( 1000 * ( $ms - 1 ) );
    return 2 * $ms;
}

sub outer {
    my ($ms) = @_;
    return inner( $ms + 1 ) + 1;
}

my @results = map { scalar outer($_) } 0, 30, 0;
