#!/usr/bin/env perl
# Every way into and out of a sub. Each case says what flow its subs must show: `f(` is an entry, and
# `)f` a return.
use v5.26;
use warnings;

use List::Util   qw(first sum);
use Scalar::Util ();
use Sub::Util    qw(set_subname);
use Devel::Tracetap case => { begins => [ name => 'text', flow => 'text' ], ends => [] };

package Flow {
    ## no critic (RequireFinalReturn, RequireArgUnpacking, ProhibitAutoloading, ProhibitSubroutinePrototypes)
    sub leaf          { 1 }
    sub empty         { }
    sub outer         { leaf(); leaf() }
    sub deep          { $_[0] and deep( $_[0] - 1 ) }
    sub fail          { die "no\n" }
    sub fail_below    { fail() }
    sub survive       { eval { fail_below(); 1 } or leaf() }
    sub jump          { goto &leaf }
    sub jump_twice    { goto &jump }
    sub jump_to_xs    { goto &List::Util::sum }
    sub jump_to_croak { goto &List::Util::reduce }
    sub jump_within   { goto HERE; leaf(); HERE: 1 }    ## no critic (ProhibitUnreachableCode)
    sub jump_to_start { AGAIN: $_[0]-- and goto AGAIN }
    sub escape        { no warnings 'exiting'; last }    ## no critic (ProhibitNoWarnings)
    sub order         { $Flow::a <=> $Flow::b }
    sub stacked : prototype($$) { $_[0] <=> $_[1] }
    sub sorted         { my @sorted = sort order 2, 1 }
    sub sorted_stacked { my @sorted = sort stacked 2, 1 }
    sub sorted_failing { my @sorted = sort fail 2, 1 }
    sub sorted_by_xs   { my @sorted = sort List::Util::min 2, 1 }
    sub with_lexical   { my $item = $_; $item == 2 }
    sub place : lvalue { $Flow::place }
    sub scoped         { my $object = bless [], 'Flow::Object'; 1 }
    sub AUTOLOAD       { leaf() }
    sub handler        { leaf() }
    sub in_pattern     { 'ab' =~ /a(?{ leaf() })b/xms }
    sub Flow::Object::DESTROY  { leaf() }
    sub Flow::Tied::TIESCALAR  { bless [ $_[1] ], $_[0] }
    sub Flow::Tied::FETCH      { $_[0][0] }

    sub lexical {
        use feature 'lexical_subs';
        my sub hidden { 1 }
        hidden();
    }
}

package Flow::Number {    ## no critic (ProhibitMultiplePackages)
    use overload q{+} => \&Flow::leaf, q{""} => \&Scalar::Util::readonly, '&{}' => sub { \&Flow::leaf };
}
{ no warnings 'once'; *Flow::Native::DESTROY = \&Scalar::Util::readonly; }    ## no critic (ProhibitNoWarnings)

tie my $tied, 'Flow::Tied', \&Flow::leaf;
my $number  = bless [], 'Flow::Number';
my @renamed = map { my $n = $_; set_subname( "Flow::$n", sub { $n } ) } qw(one two);    ## no critic (ProhibitComplexMappings)
local $SIG{USR1} = \&Flow::handler;

my @cases = (
    [ nested     => 'outer( leaf( )leaf leaf( )leaf )outer',                        \&Flow::outer ],
    [ empty      => 'empty( )empty',                                                \&Flow::empty ],
    [ recursion  => 'deep( deep( deep( )deep )deep )deep',                          sub { Flow::deep(2) } ],
    [ method     => 'leaf( )leaf',                                                  sub { Flow->leaf } ],
    [ ampersand  => 'leaf( )leaf sum( )sum',                                        sub { &Flow::leaf; &sum } ],
    [ die        => 'survive( fail_below( fail( )fail )fail_below leaf( )leaf )survive', \&Flow::survive ],
    [ goto       => 'jump_twice( )jump_twice jump( )jump leaf( )leaf',              \&Flow::jump_twice ],
    [ goto_xs    => 'jump_to_xs( )jump_to_xs sum( )sum',                            sub { Flow::jump_to_xs(1) } ],
    [ goto_croak => 'jump_to_croak( )jump_to_croak reduce( )reduce',                sub { Flow::jump_to_croak( 1, 2, 3 ) } ],
    [ goto_label => 'jump_within( )jump_within',                                    \&Flow::jump_within ],
    [ goto_start => 'jump_to_start( )jump_to_start',                                sub { Flow::jump_to_start( my $n = 2 ) } ],
    [ last       => 'escape( )escape',                                              sub { for (1) { Flow::escape() } } ],
    [ xs         => 'sum( )sum',                                                    sub { sum( 1, 2 ) } ],
    [ xs_by_name => 'sum( )sum',                                                    sub { my $name = 'List::Util::sum'; main->$name } ],
    [ xs_croaks  => 'reduce( )reduce',                                              sub { &List::Util::reduce( 1, 2, 3 ) } ],
    [ sort       => 'sorted( order( )order )sorted',                                \&Flow::sorted ],
    [ sort_args  => 'sorted_stacked( stacked( )stacked )sorted_stacked',            \&Flow::sorted_stacked ],
    [ sort_dies  => 'sorted_failing( fail( )fail )sorted_failing',                  \&Flow::sorted_failing ],
    [ sort_xs    => 'sorted_by_xs( min( )min )sorted_by_xs',                        \&Flow::sorted_by_xs ],
    [ callback   => 'first( with_lexical( )with_lexical with_lexical( )with_lexical )first', sub { &first( \&Flow::with_lexical, 1, 2, 3 ) } ],
    [ callback_dies => 'first( fail( )fail )first',                                 sub { &first( \&Flow::fail, 1, 2 ) } ],
    [ lvalue     => 'place( )place',                                                sub { Flow::place() = 1 } ],
    [ destroy    => 'scoped( DESTROY( leaf( )leaf )DESTROY )scoped',                sub { Flow::scoped(); return } ],
    [ destroy_xs => 'readonly( )readonly',                                            sub { my $object = bless [], 'Flow::Native'; return } ],
    [ autoload   => 'AUTOLOAD( leaf( )leaf )AUTOLOAD',                              sub { Flow->missing } ],
    [ tie        => 'FETCH( )FETCH leaf( )leaf',                                    sub { $tied->() } ],
    [ overload   => 'leaf( )leaf __ANON__( )__ANON__ leaf( )leaf',                  sub { my $sum = $number + 1; $number->() } ],
    [ overload_xs => 'readonly( )readonly',                                           sub { my $text = "$number" } ],
    [ signal     => 'handler( leaf( )leaf )handler',                                sub { kill USR1 => $$; my $later = 1 } ],
    [ pattern    => 'in_pattern( leaf( )leaf )in_pattern',                          \&Flow::in_pattern ],
    [ lexical    => 'lexical( hidden( )hidden )lexical',                            \&Flow::lexical ],
    [ renamed    => 'one( )one two( )two',                                          sub { $_->() for @renamed } ],
    [ string_eval => 'late( leaf( )leaf )late',                                     sub { eval 'sub Flow::late { Flow::leaf() } Flow::late()' } ],    ## no critic (ProhibitStringyEval)
);

for my $case (@cases) {
    my ( $name, $flow, $code ) = @{$case};
    case::begins( $name, $flow );
    eval { $code->(); 1 } or $@ = q{};    ## no critic (RequireLocalizedPunctuationVars)
    case::ends();
}
say scalar @cases, ' cases';
