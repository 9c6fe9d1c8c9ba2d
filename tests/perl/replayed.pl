#!/usr/bin/env perl
# Calls of many kinds, to be recorded and replayed.
use strict;
use warnings;

sub down {
    my ($levels) = @_;
    return $levels && 1 + down( $levels - 1 );
}

sub fail { die "gone\n" }

sub order {
    my ($item) = @_;
    return [ $item->{name}, undef, 1.5 ];
}

down($_) for 0 .. 11;
eval { fail(); 1 } or order( { name => "tea\n", 7 => [ 1, 2 ] } );
