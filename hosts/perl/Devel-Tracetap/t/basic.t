#!/usr/bin/env perl
use v5.26;
use warnings;

use Test::More;
use Devel::Tracetap shop => { sold => [ item => 'text' ] };

sub work { return shop::sold('tea') }

my $tracer = Devel::Tracetap::attach('perl:main:work:sub-entry, shop:::sold | counter');
work() for 1 .. 3;
is_deeply { map { $_->{key}{probe} => $_->{count} } $tracer->read },
  { 'perl:main:work:sub-entry' => 3, 'shop:::sold' => 3 }, 'calls and a probe of its own are counted';
is $tracer->detach->{dropped}, 0, 'nothing is dropped';

done_testing;
