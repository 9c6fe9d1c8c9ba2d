# For `tracetap -l`: connects when the program has been compiled, and before it runs.
package Devel::Tracetap;    ## no critic (RequireFilenameMatchesPackage)

use v5.26;

CHECK { _serve() }

1;
