#!/usr/bin/env perl
# Calls, and a file that is loaded.
use strict;
use warnings;

sub inner { return }

sub outer {
    inner() for 1 .. 3;
    return;
}

outer();
require Text::Abbrev;
